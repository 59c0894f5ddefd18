import { OperatorError } from '../../../base/errors.ts';

/** Matches an escaped character, a quoted string, or an unquoted `{dir}`. */
const SHELL_TOKENS = /\\.|'[^']*'|"(?:\\.|[^"\\])*"|\{dir\}/gs;

const escapeSingleQuoted = (text: string): string => text.replaceAll("'", `'\\''`);
const escapeDoubleQuoted = (text: string): string => text.replace(/["$`\\]/g, '\\$&');

export function quoteShellArgument(text: string): string {
  return `'${escapeSingleQuoted(text)}'`;
}

/** Throws unless `command` contains `{port}` and `{dir}`. */
export function requirePlaceholders(command: string): void {
  const missing = ['{port}', '{dir}'].filter((placeholder) => !command.includes(placeholder));
  if (missing.length > 0) throw new OperatorError(`--server must contain ${missing.join(' and ')}`);
}

/** Substitutes `port` and `dir` into `command`. `dir` is escaped for the shell quotes around each `{dir}`. */
export function substitutePlaceholders(command: string, port: number, dir: string): string {
  return command.replaceAll('{port}', String(port)).replace(SHELL_TOKENS, (token) => {
    if (token === '{dir}') return quoteShellArgument(dir);
    return token.replaceAll('{dir}', () => (token.startsWith("'") ? escapeSingleQuoted(dir) : escapeDoubleQuoted(dir)));
  });
}
