import { hash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readState } from '../support/state.ts';
import { listProbes, type Step, toArguments } from './workload.ts';

export const GOLDEN_DIRECTORY = join(import.meta.dirname, 'v1');
export const PREFIXES = ['snapshot:', 'log:'];
/** The simulated time at which every fixture is opened: 30 s after the workload started. */
export const OPEN_TIME_MS = 1_800_000_030_000;
const SCHEDULE_DELAY_MS = 3 * 86_400_000;

export function readFixture(name: string): Map<string, Buffer> {
  const directory = join(GOLDEN_DIRECTORY, name);
  return new Map(readdirSync(directory).map((file) => [file, readFileSync(join(directory, file))]));
}

export function writeFixture(name: string, files: Iterable<[string, { bytes: Uint8Array }]>): void {
  const directory = join(GOLDEN_DIRECTORY, name);
  mkdirSync(directory, { recursive: true });
  for (const [file, { bytes }] of files) writeFileSync(join(directory, file), bytes);
}

/** Copies the fixture to the simulated disk, and sets the clock to `OPEN_TIME_MS`. */
export async function loadFixture(simulation, name: string): Promise<void> {
  const { clock, disk } = simulation;
  for (const [fileName, bytes] of readFixture(name)) {
    const file = await clock.runUntilSettled(disk.open(fileName, 'create'));
    await clock.runUntilSettled(file.write(bytes, 0).then(() => file.sync()));
  }
  await clock.runUntilSettled(disk.syncDirectory());
  clock.wallOffsetMs += OPEN_TIME_MS - clock.nowMs();
}

export function loadObjects(bucket): void {
  for (const [name, bytes] of readFixture('archive-objects')) bucket.write(name, bytes, {});
}

/** Returns the replies, and throws if one is an error. */
export async function runSteps(simulation, steps: Step[]) {
  const replies = [];
  for (const step of steps) {
    if (typeof step === 'number') {
      await simulation.clock.advanceTime(step);
      continue;
    }
    const reply = await simulation.call(...toArguments(step));
    if (reply?.error) throw new Error(`${step}: ${reply.error}`);
    replies.push(reply);
  }
  return replies;
}

const hashLongString = (_name: string, value: unknown) =>
  typeof value === 'string' && value.length > 1000 ? `sha256:${hash('sha256', value)}` : value;

/** Reads the state, then changes it to observe the payloads of redriven and scheduled entries. */
export async function observeStore(simulation) {
  const state = JSON.parse(JSON.stringify(await readState(simulation), hashLongString));
  const replies = await runSteps(simulation, PREFIXES.flatMap(listProbes));
  simulation.clock.wallOffsetMs += SCHEDULE_DELAY_MS;
  const timers = await runSteps(simulation, [2000, ...PREFIXES.map((prefix) => `XRANGE ${prefix}timers - +`)]);
  return { state, replies, scheduledFields: timers.map((entries) => entries.map(([, fields]) => fields)) };
}
