import { expect, test } from 'vitest';
import { KEY_EFFECT_FORMATS } from '../../../src/keyspace/effects.ts';
import { createRun } from '../../../src/tools/simulator/seeds.ts';
import { TYPE_EFFECTS } from '../../../src/types/effects.ts';
import { createRange } from '../../support/entries.ts';

/** The effect kinds that a run must log. `move` is excluded, because only logs of format version 1 contain it. */
const EFFECT_KINDS = [...Object.keys(KEY_EFFECT_FORMATS), ...TYPE_EFFECTS.keys()]
  .filter((kind) => kind !== 'move')
  .map((kind) => `effect ${kind}`);
const EVENTS = [
  'power failures',
  'kills',
  'clean stops',
  'crashes during recovery',
  'failing syncs',
  'full disks',
  'clock jumps',
  'bit flips',
  'bits corrected',
  'snapshots',
  'segments reclaimed',
  'compacted segments created',
  'compacted segments rewritten',
  'compacted segments merged',
  'compacted segments deleted',
  'entries rewritten that span blocks',
  'compactions raced',
  'exits during a compaction',
  'pages zeroed',
  'pages unreadable',
  'pages overwritten',
  'pages misdirected',
  'pages rebuilt',
  'promotions',
  'crashes during a promotion',
  'restores',
  'partitioned writers replaced',
  'log gaps skipped by a standby',
  'standby reads verified',
  'segments evicted',
  'object store requests with fault: hang',
  'object store requests with fault: delayed apply',
  'broker views with a rejected dead letter',
  'broker views with a redriven entry whose source is deleted',
];

async function runSeed(seed: number) {
  const run = createRun(seed);
  await run.runRounds().catch((cause) => {
    throw new Error(`Replay it with: millrace simulate --seed ${seed} --seeds 1 --trace`, { cause });
  });
  return run;
}

test.each([1, 76])(
  'the 75 seeds from %d report no violation, and cover every fault and effect kind',
  { timeout: 600_000 },
  async (firstSeed) => {
    const observedEvents = new Set<string>();
    for (const seed of createRange(firstSeed, firstSeed + 74))
      for (const event of (await runSeed(seed)).counts.keys()) observedEvents.add(event);
    expect(EFFECT_KINDS.length).toBeGreaterThan(25);
    expect([...EFFECT_KINDS, ...EVENTS].filter((event) => !observedEvents.has(event))).toEqual([]);
  },
);

test.each([7, 9, 10])('seed %d produces the same trace regardless of earlier runs', async (firstSeed) => {
  const traces = [];
  for (const seed of [firstSeed, 8, firstSeed]) traces.push((await runSeed(seed)).trace.join('\n'));
  expect(traces[2] === traces[0]).toBe(true);
  expect(traces[1] === traces[0]).toBe(false);
});
