import { globSync, readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { getErrorMessage, OperatorError } from '../base/errors.ts';
import { fromBytes } from '../base/text.ts';
import { createConfigError, type Directive, requireSingleArg, splitArgs } from './directive.ts';

const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;
const BLANK_OR_COMMENT = /^[ \t]*(#|$)/;
const WILDCARD = /[*?[]/;
const STANDARD_INPUT = 0;

export const STANDARD_INPUT_PATH = '-';

/** Parses the file at `path` in redis.conf syntax. The path `-` denotes standard input. */
export function readConfigFile(path: string): Directive[] {
  return readDirectives(path, splitArgs);
}

/** Whether reading `path` consumes it, as for standard input and process substitution. */
export function isPipe(path: string): boolean {
  return path === STANDARD_INPUT_PATH || path.startsWith('/dev/') || !statSync(path).isFile();
}

/**
 * Parses the ACL file at `path`. The format has no quoting, so a quote character is part of the password that contains
 * it.
 */
export function readAclFile(path: string): Directive[] {
  const directives = readDirectives(path, (line) => line.split(/[ \t]+/).filter(Boolean));
  const nonUserDirective = directives.find(({ name }) => name !== 'user');
  if (nonUserDirective)
    throw createConfigError(nonUserDirective.origin, 'each line of an ACL file must start with "user"');
  return directives;
}

/**
 * Replaces each `include` in `directives` with the directives of the files that its pattern matches, if any.
 * `includeStack` lists the files being expanded, for cycle detection.
 */
export function expandIncludes(directives: readonly Directive[], includeStack: readonly string[] = []): Directive[] {
  return directives.flatMap((directive) => {
    if (directive.name !== 'include') return [directive];
    const paths = listIncludedFiles(directive);
    if (paths.length === 0) return [directive];
    return paths.flatMap((path) => {
      if (includeStack.includes(path)) throw createConfigError(directive.origin, `${path} includes itself`);
      return expandIncludes(readDirectives(path, splitArgs, directive), [...includeStack, path]);
    });
  });
}

function listIncludedFiles(include: Directive): string[] {
  const pattern = fromBytes(requireSingleArg(include));
  return (WILDCARD.test(pattern) ? globSync(pattern).sort() : [pattern]).map((path) => resolve(path));
}

function readDirectives(path: string, splitLine: typeof splitArgs, include?: Directive): Directive[] {
  let text: string;
  try {
    text = readFileSync(path === STANDARD_INPUT_PATH ? STANDARD_INPUT : path, 'latin1');
  } catch (error) {
    const problem = `cannot read ${path}: ${getErrorMessage(error)}`;
    throw include ? createConfigError(include.origin, problem) : new OperatorError(problem);
  }
  if (text.includes('\0')) throw createConfigError(path, 'the file contains NUL bytes, so it is not UTF-8 text');
  return text
    .replace(BYTE_ORDER_MARK, '')
    .split(/\r\n?|\n/)
    .flatMap((line, index) => {
      const origin = `${path} line ${index + 1}`;
      const [name, ...args] = BLANK_OR_COMMENT.test(line) ? [] : splitLine(line, origin);
      return name === undefined ? [] : [{ name: name.toLowerCase(), args, origin }];
    });
}
