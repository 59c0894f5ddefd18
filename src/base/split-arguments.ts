const SPACES = /[ \t-\r]*/y;
/** Matches one argument: unquoted text and then an optional quoted part, as in redis-cli. */
const ARGUMENT = /([^ \t\r\n"']*)(?:"((?:\\.|[^"\\])*)"|'((?:\\'|(?!\\')[^'])*)')?(?=[ \t-\r]|$)/sy;
const ESCAPE = /\\(?:x([0-9a-fA-F]{2})|(.))/gs;
const ESCAPED: Record<string, string> = { n: '\n', r: '\r', t: '\t', b: '\b', a: '\x07' };

/** Splits an inline command or a configuration line into arguments. Returns undefined if its quotes are unbalanced. */
export function splitArguments(line: string): string[] | undefined {
  const args: string[] = [];
  for (let offset = 0; ; offset = ARGUMENT.lastIndex) {
    SPACES.lastIndex = offset;
    SPACES.test(line);
    if (SPACES.lastIndex === line.length) return args;
    ARGUMENT.lastIndex = SPACES.lastIndex;
    const match = ARGUMENT.exec(line);
    if (!match) return undefined;
    const [, unquoted, doubleQuoted = '', singleQuoted = ''] = match;
    args.push(unquoted + doubleQuoted.replace(ESCAPE, decodeEscape) + singleQuoted.replaceAll("\\'", "'"));
  }
}

function decodeEscape(_escape: string, hex: string | undefined, character: string): string {
  return hex ? String.fromCharCode(Number.parseInt(hex, 16)) : (ESCAPED[character] ?? character);
}
