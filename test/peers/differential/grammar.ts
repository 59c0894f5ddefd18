// Combinators that generate commands, and mutations that make them invalid.

import * as fc from 'fast-check';

export type ArgsArbitrary = fc.Arbitrary<string[]>;
/** A string is split on spaces into arguments. */
export type Part = string | ArgsArbitrary;

const toArbitrary = (part: Part): ArgsArbitrary =>
  typeof part === 'string' ? fc.constant(part ? part.split(' ') : []) : part;

export const concatParts = (...parts: Part[]): ArgsArbitrary =>
  fc.tuple(...parts.map(toArbitrary)).map((lists) => lists.flat());
export const pickOne = (...parts: Part[]): ArgsArbitrary => fc.oneof(...parts.map(toArbitrary));
export const pickWeighted = (...choices: [number, Part][]): ArgsArbitrary =>
  fc.oneof(...choices.map(([weight, part]) => ({ weight, arbitrary: toArbitrary(part) })));
export const pickOptionalParts = (...parts: Part[]): ArgsArbitrary => pickOne('', concatParts(...parts));
export const pickRareParts = (...parts: Part[]): ArgsArbitrary => pickWeighted([4, ''], [1, concatParts(...parts)]);
export const repeatPart = (part: ArgsArbitrary): ArgsArbitrary =>
  fc.array(part, { minLength: 1, maxLength: 3 }).map((lists) => lists.flat());
export const shuffleParts = (...parts: Part[]): ArgsArbitrary =>
  fc
    .tuple(...parts.map((part) => fc.tuple(fc.nat(), toArbitrary(part))))
    .map((ranked) => ranked.toSorted(([a], [b]) => a - b).flatMap(([, args]) => args));
export const pickLiteral = (...args: string[]): ArgsArbitrary => fc.constantFrom(...args).map((selected) => [selected]);
export const pickInteger = (max: number): ArgsArbitrary => fc.nat(max).map((number) => [String(number)]);

const invalidArgument = fc.constantFrom(
  ...['', 'junk', '-', '+', '$', '>', '*', '~', '=', '(', '(-', '-1', '0', '1.5', '01', '+1', ' 1', '1-', '-1-1'],
  ...['1-2-3', '1-*', '9223372036854775807', '9223372036854775808', '-9223372036854775808', '18446744073709551616'],
  ...['COUNT', 'BLOCK', 'STREAMS', 'GROUP', 'NOACK', 'MAXLEN', 'MINID', 'LIMIT', 'IDLE', 'FULL', 'MKSTREAM', 'NX'],
  ...['IDS', 'ACKED', 'DELREF', 'IDMP', 'IDMPAUTO', 'CLAIM', 'FORCE', 'XX', 'GET', 'KEEPTTL', 'REV', 'INCR', 'nan'],
);

function mutateCommands(commands: ArgsArbitrary): ArgsArbitrary {
  return fc.tuple(commands, fc.nat(), fc.nat(5), invalidArgument).map(([command, position, mutation, invalid]) => {
    const index = 1 + (position % command.length);
    return [
      command.toSpliced(index, 1, invalid),
      command.toSpliced(index, 0, invalid),
      command.toSpliced(index, 1),
      command.toSpliced(index, 0, ...command.slice(index, index + 2)),
      command.slice(0, index),
      command.map((argument) => argument.toLowerCase()),
    ][mutation];
  });
}

/** Mutates the arguments of one in six `commands`. */
export const addMutations = (commands: ArgsArbitrary): ArgsArbitrary =>
  pickWeighted([5, commands], [1, mutateCommands(commands)]);
