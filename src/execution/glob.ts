import { MINUS, STAR } from '../base/ascii.ts';
import { ClientError } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import type { CommandContext } from './context.ts';
import type { Request } from './request.ts';

const QUESTION_MARK = 0x3f;
const OPEN_CLASS = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_CLASS = 0x5d;

export function parsePatternArgument(request: Request, index: number, { limits }: CommandContext): string {
  if (request.getLength(index) <= limits.patternBytes) return request.getText(index);
  throw new ClientError(`ERR a pattern may have at most ${limits.patternBytes} bytes`);
}

/**
 * Matches Redis glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` escapes. Only the latest star backtracks, so matching
 * is O(pattern length * text length).
 */
class Glob {
  /** The number of pattern characters processed, over all calls. */
  steps = 0;
  private readonly pattern: string;

  constructor(pattern: string) {
    this.pattern = pattern;
  }

  /** Returns false early once `steps` exceeds `maxSteps`. */
  matchesText(text: string, maxSteps: number): boolean {
    const { pattern } = this;
    let offset = 0;
    let afterStar = -1;
    let backtrackOffset = 0;
    for (let textOffset = 0; textOffset < text.length; this.steps++) {
      if (offset < pattern.length && pattern.charCodeAt(offset) === STAR) {
        afterStar = ++offset;
        backtrackOffset = textOffset;
        if (afterStar === pattern.length) return true;
        continue;
      }
      offset = offset < pattern.length ? this.matchCharacter(offset, text.charCodeAt(textOffset++)) : -1;
      if (offset >= 0) continue;
      if (afterStar < 0 || this.steps > maxSteps) return false;
      offset = afterStar;
      textOffset = backtrackOffset = this.findNextStart(offset, text, backtrackOffset + 1);
    }
    for (; pattern[offset] === '*'; offset++) this.steps++;
    return offset >= pattern.length;
  }

  /** Returns the first index at or after `from` where the pattern element at `offset` can match. */
  private findNextStart(offset: number, text: string, from: number): number {
    const code = this.pattern.charCodeAt(offset);
    if (code === QUESTION_MARK || code === OPEN_CLASS || code === BACKSLASH) return from;
    if (from < text.length && text.charCodeAt(from) === code) return from;
    const found = text.indexOf(this.pattern[offset], from);
    return found < 0 ? text.length : found;
  }

  /** Returns the offset after the pattern element at `offset` if it matches `character`, and otherwise -1. */
  private matchCharacter(offset: number, character: number): number {
    const { pattern } = this;
    const code = pattern.charCodeAt(offset);
    if (code === QUESTION_MARK) return offset + 1;
    if (code === OPEN_CLASS) return this.matchClass(offset + 1, character);
    const literalOffset = code === BACKSLASH && offset + 1 < pattern.length ? offset + 1 : offset;
    return pattern.charCodeAt(literalOffset) === character ? literalOffset + 1 : -1;
  }

  private matchClass(start: number, character: number): number {
    const { pattern } = this;
    const isNegated = pattern[start] === '^';
    let isListed = false;
    let offset = isNegated ? start + 1 : start;
    for (; offset < pattern.length && pattern.charCodeAt(offset) !== CLOSE_CLASS; offset++) {
      let from = pattern.charCodeAt(offset);
      if (from === BACKSLASH && offset + 1 < pattern.length) from = pattern.charCodeAt(++offset);
      else if (offset + 2 < pattern.length && pattern.charCodeAt(offset + 1) === MINUS) offset += 2;
      // The bounds of a range may be in either order.
      const to = pattern.charCodeAt(offset);
      if (character >= Math.min(from, to) && character <= Math.max(from, to)) isListed = true;
    }
    this.steps += offset - start;
    return isListed === isNegated ? -1 : offset + 1;
  }
}

export function matchesGlob(pattern: string, text: string): boolean {
  return new Glob(pattern).matchesText(text, Infinity);
}

/** Each name adds this many steps to the budget, so a simple pattern succeeds for any number of names. */
const STEPS_PER_NAME = 512;
/** Each byte of a name adds only a fraction of a step to the budget, because `indexOf` skips most bytes uncounted. */
const STEPS_PER_BYTE = 1 / 16;

/** Matches one pattern against many names, and throws when the step budget is exceeded. */
export class NameSearch {
  private readonly glob: Glob;
  private readonly matchesEmpty: boolean;
  private maxSteps: number;

  constructor(pattern: string, { patternStepsPerSearch }: Limits) {
    this.glob = new Glob(pattern);
    this.matchesEmpty = pattern === '';
    this.maxSteps = patternStepsPerSearch;
  }

  get steps(): number {
    return this.glob.steps;
  }

  matchesName(name: string): boolean {
    if (name === '') return this.matchesEmpty;
    this.maxSteps += STEPS_PER_NAME + STEPS_PER_BYTE * name.length;
    const isMatch = this.glob.matchesText(name, this.maxSteps);
    if (this.steps <= this.maxSteps) return isMatch;
    throw new ClientError('ERR pattern matching exceeded its step limit; use a simpler pattern');
  }
}
