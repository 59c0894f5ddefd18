// Generates the steps of a run. Shrinking removes steps and commands. It does not shrink arguments, which would be much
// slower.

import * as fc from 'fast-check';
import { connectionCommand, publishingCommand } from './connection-commands.ts';
import { type ArgsArbitrary, addMutations, concatParts, pickOne, pickWeighted, repeatPart } from './grammar.ts';
import { keyCommand, scan, sortedSetCommand, stringCommand } from './key-commands.ts';
import { isComparable } from './known-differences.ts';
import { anyKey, streamKey } from './names.ts';
import { autoIdAdd, blockingClaim, blockingRead, plainAdd, progressQuery, streamCommand } from './stream-commands.ts';

export type Step =
  /** A step whose `commands` are sent as one pipeline. */
  | { kind: 'pipeline'; connection: string; commands: string[][] }
  /** The connection may be subscribed, so a command can produce any number of frames. */
  | { kind: 'subscriber'; connection: string; commands: string[][] }
  | { kind: 'auto-ID add' | 'scan' | 'block'; connection: string; command: string[] }
  | { kind: 'unblock'; connection: string; reason: string }
  | { kind: 'crash'; afterSave: boolean };

const filterComparableCommands = (commands: ArgsArbitrary): ArgsArbitrary =>
  fc.noShrink(addMutations(commands).filter(isComparable));
const pickConnection = (names: string) => fc.noShrink(fc.constantFrom(...names));

/** Inserts an add with a future ID before any XADD with `*`, so that the generated ID is deterministic. */
function removeClockDependency(command: string[]): string[][] {
  const readsClock = command[0].toUpperCase() === 'XADD' && command.includes('*', 2);
  return readsClock ? [['XADD', command[1], '@+', 'k', 'v'], command] : [command];
}

const generateCommandList = (command: ArgsArbitrary, maxLength: number) =>
  fc
    .array(filterComparableCommands(command), { maxLength, size: 'max' })
    .map((commands) => commands.flatMap(removeClockDependency));

const watch = pickWeighted([5, concatParts('WATCH', repeatPart(pickOne(streamKey, anyKey)))], [1, 'UNWATCH']);
const queueable = pickWeighted(
  [60, streamCommand],
  [8, keyCommand],
  [9, stringCommand],
  [12, sortedSetCommand],
  [4, publishingCommand],
  [3, watch],
);
const generateTransaction = (command: ArgsArbitrary) =>
  fc
    .tuple(
      generateCommandList(pickWeighted([40, command], [1, pickOne('MULTI', 'NOSUCH thing')]), 4),
      fc.noShrink(fc.nat(5)),
    )
    .map(([queued, variant]) => [['MULTI'], ...queued, [variant === 0 ? 'DISCARD' : 'EXEC']]);

const worker = pickConnection('aaaaaabbbbbbc');
const subscriber = pickConnection('pq');
const blockingReader = pickConnection('wxy');

const generatePipelineStep = (commands: fc.Arbitrary<string[][]>) =>
  fc.record({ kind: fc.constant('pipeline'), connection: worker, commands });
const generateSubscriberStep = (commands: fc.Arbitrary<string[][]>) =>
  fc.record({ kind: fc.constant('subscriber'), connection: subscriber, commands });
const generateSingleStep = (kind: string, connection: fc.Arbitrary<string>, command: ArgsArbitrary) =>
  fc.record({ kind: fc.constant(kind), connection, command: fc.noShrink(command) });
const generateUnblockStep = (connection: fc.Arbitrary<string>) =>
  fc.record({ kind: fc.constant('unblock'), connection, reason: fc.constantFrom('TIMEOUT', 'ERROR') });

/**
 * Blocks a read with CLAIM, adds one entry, and unblocks the read. A longer block would depend on the timer with which
 * Redis checks for idle entries.
 */
const claimWokenByAdd = fc.tuple(
  generateSingleStep('block', pickConnection('w'), blockingClaim),
  generatePipelineStep(fc.tuple(plainAdd)),
  generateUnblockStep(pickConnection('w')),
);

const WEIGHTED_STEPS: [number, fc.Arbitrary<unknown>][] = [
  [56, generatePipelineStep(generateCommandList(pickWeighted([20, queueable], [1, progressQuery]), 24))],
  [12, generatePipelineStep(generateTransaction(queueable))],
  [
    10,
    generateSubscriberStep(
      generateCommandList(pickWeighted([6, connectionCommand], [1, publishingCommand], [1, stringCommand]), 2),
    ),
  ],
  [
    1,
    generateSubscriberStep(
      generateTransaction(pickOne(publishingCommand, 'PING', 'RESET', 'SELECT 1', 'SUBSCRIBE s', 'UNSUBSCRIBE s')),
    ),
  ],
  [12, generateSingleStep('block', blockingReader, blockingRead)],
  [3, generateUnblockStep(blockingReader)],
  [2, fc.noShrink(claimWokenByAdd)],
  [2, generateSingleStep('scan', worker, filterComparableCommands(scan))],
  [2, generateSingleStep('auto-ID add', worker, autoIdAdd)],
];
const step = fc.oneof(...WEIGHTED_STEPS.map(([weight, arbitrary]) => ({ weight, arbitrary })));

export const MEAN_COMMANDS_PER_RUN = 300;
const MAX_STEPS = 80;

const SETUP_STEP: Step = {
  kind: 'pipeline',
  connection: 'a',
  commands: ['XGROUP CREATE s g 0 MKSTREAM', 'XADD s @+ k v', 'XADD s @+ k v'].map((line) => line.split(' ')),
};

/** Generates the steps of one run, with a crash about every `commandsPerCrash` commands. */
export function generateRuns(commandsPerCrash: number): fc.Arbitrary<Step[]> {
  const crash = fc.record({ kind: fc.constant('crash'), afterSave: fc.boolean() });
  const stepsPerCrash = Math.round((commandsPerCrash * MAX_STEPS) / 2 / MEAN_COMMANDS_PER_RUN);
  const steps = fc.array(fc.oneof({ weight: stepsPerCrash, arbitrary: step }, { weight: 1, arbitrary: crash }), {
    maxLength: MAX_STEPS,
    size: 'max',
  });
  const setup = fc.noShrink(fc.constantFrom([SETUP_STEP], [SETUP_STEP], [SETUP_STEP], []));
  return fc.tuple(setup, steps).map((parts) => parts.flat(2) as Step[]);
}
