import { OperatorError } from '../base/errors.ts';
import { splitArguments } from '../base/split-arguments.ts';

/** One line of a configuration file, one flag or one environment variable. */
export interface Directive {
  /** The directive's name, in lower case. */
  readonly name: string;
  /** The arguments as Latin-1 byte strings, which may contain passwords. */
  readonly args: readonly string[];
  /** The source location, for error messages. */
  readonly origin: string;
}

export function createConfigError(origin: string, problem: string): OperatorError {
  return new OperatorError(`${origin}: ${problem}`);
}

export function splitArgs(line: string, origin: string): string[] {
  const args = splitArguments(line);
  if (!args) throw createConfigError(origin, 'a quote is not closed, or no space follows it');
  return args;
}

export function requireSingleArg({ name, args, origin }: Directive): string {
  if (args.length === 1) return args[0];
  if (args.length === 0) throw createConfigError(origin, `${name} needs a value`);
  const hint = args[1].startsWith('#') ? 'A comment needs a line of its own' : 'Quote a value that has spaces';
  throw createConfigError(origin, `${name} takes one value, and has ${args.length}. ${hint}`);
}
