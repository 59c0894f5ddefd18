import { OperatorError } from '../base/errors.ts';
import { toBytes } from '../base/text.ts';
import { createConfigError, type Directive, splitArgs } from './directive.ts';
import { STANDARD_INPUT_PATH } from './file.ts';

const ORIGIN = 'command line';
const FLAG = /^--([^=\s]*)(?:=(.*)|\s(.*))?$/s;
/** Matches a configuration file name, so that a file name after a flag is not silently taken as the flag's argument. */
const CONFIG_FILE = /^[\w./-]+\.conf$/;

/**
 * Parses `args` as redis-server does: an optional file, then flags, each with the arguments up to the next flag, and
 * an optional last `-` for standard input.
 */
export function readCommandLine(args: readonly string[]): { files: string[]; flags: Directive[] } {
  const hasFile = args.length > 0 && (args[0] === STANDARD_INPUT_PATH || !args[0].startsWith('-'));
  const endsWithStandardInput = args.length > 1 && args.at(-1) === STANDARD_INPUT_PATH;
  const flags: Array<Directive & { args: string[] }> = [];
  for (const arg of args.slice(Number(hasFile), args.length - Number(endsWithStandardInput)).map(toBytes)) {
    const [, name, literalValue, restOfLine] = FLAG.exec(arg) ?? [];
    const latest = flags.at(-1);
    if (name !== undefined) {
      const args = literalValue === undefined ? splitRestOfLine(restOfLine ?? '') : [literalValue];
      flags.push({ name: name.toLowerCase(), args, origin: ORIGIN });
    } else if (latest && !(latest.args.length > 0 && CONFIG_FILE.test(arg))) {
      latest.args.push(arg);
    } else {
      throw new OperatorError('give at most one file, and then flags that start with --. See millrace --help');
    }
  }
  return { files: [hasFile ? args[0] : [], endsWithStandardInput ? STANDARD_INPUT_PATH : []].flat(), flags };
}

/**
 * Splits `restOfLine` with redis.conf's quoting rules, for a flag and value in one argument, such as `--requirepass
 * "two words"`.
 */
function splitRestOfLine(restOfLine: string): string[] {
  const args = splitArgs(restOfLine, ORIGIN);
  // Rejects further flags in `restOfLine`, because they would be silently discarded as arguments of an ignored
  // directive such as `save`.
  if (args.slice(1).some((arg) => arg.startsWith('--'))) {
    throw createConfigError(ORIGIN, 'one argument holds several flags. Pass each flag as a separate argument');
  }
  return args;
}
