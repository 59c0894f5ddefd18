// Parses a command's usage into the argument tree of COMMAND DOCS, from which redis-cli builds its hints.
//
//   <name>  a value      [a b]  optional     a|b      one of two neighbours
//   WORD    as written   (a b)  a group      a | b c  one of two sequences
//   [a ...]  any number of a       a [a ...]  at least one
import { assert } from '../../base/errors.ts';

export interface Argument {
  readonly type: 'key' | 'string' | 'pure-token' | 'oneof' | 'block';
  readonly name: string;
  readonly children?: readonly Argument[];
  readonly isOptional?: boolean;
  readonly isMultiple?: boolean;
}

const SYMBOLS = /<[^>\s]+>| \| |[[\]()|]|[^\s[\]()|]+/g;
const SEQUENCE_ENDS = [']', ')', ' | ', undefined];

export function parseUsage(usage: string): readonly Argument[] {
  const symbols = [...(usage.match(SYMBOLS) ?? [])];
  const parsed = readChoices(symbols);
  assert(symbols.length === 0, `unbalanced brackets in usage ${usage}`);
  return parsed;
}

function readChoices(symbols: string[]): Argument[] {
  const sequences = [readSequence(symbols)];
  while (skipSymbol(symbols, ' | ')) sequences.push(readSequence(symbols));
  const choices = sequences.map((sequence) => joinArguments('block', sequence));
  return sequences.length === 1 ? sequences[0] : [joinArguments('oneof', choices)];
}

function readSequence(symbols: string[]): Argument[] {
  const sequence: Argument[] = [];
  while (!SEQUENCE_ENDS.includes(symbols[0])) {
    if (skipSymbol(symbols, '...')) return [{ ...joinArguments('block', sequence), isMultiple: true }];
    const choices = [readArgument(symbols)];
    while (skipSymbol(symbols, '|')) choices.push(readArgument(symbols));
    appendArgument(sequence, joinArguments('oneof', choices));
  }
  return sequence;
}

/** Appends `next` to `sequence`, and merges the pattern `a b [a b ...]` into one repeatable argument. */
function appendArgument(sequence: Argument[], next: Argument): void {
  const length = next.type === 'block' ? (next.children?.length ?? 0) : 1;
  const repeats =
    next.isMultiple && sequence.length >= length && joinArguments('block', sequence.slice(-length)).name === next.name;
  if (repeats) sequence.splice(-length, length, { ...next, isOptional: false });
  else sequence.push(next);
}

function readArgument(symbols: string[]): Argument {
  const symbol = symbols.shift() ?? '';
  if (symbol === '[' || symbol === '(') {
    const group = joinArguments('block', readChoices(symbols));
    assert(skipSymbol(symbols, symbol === '[' ? ']' : ')'), `unclosed ${symbol} in usage`);
    return symbol === '[' ? { ...group, isOptional: true } : group;
  }
  if (!/^<.+>$/.test(symbol)) return { type: 'pure-token', name: symbol };
  return { type: symbol === '<key>' ? 'key' : 'string', name: symbol.slice(1, -1) };
}

function joinArguments(type: 'oneof' | 'block', children: Argument[]): Argument {
  return children.length === 1 ? children[0] : { type, name: children.map(({ name }) => name).join('-'), children };
}

function skipSymbol(symbols: string[], symbol: string): boolean {
  return symbols[0] === symbol && symbols.shift() !== undefined;
}
