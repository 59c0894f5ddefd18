import { expect, onTestFinished } from 'vitest';
import { KIB, type Limits } from '../../src/base/limits.ts';
import type { Reply } from '../../src/client/decoder.ts';
import { Bucket } from '../../src/tools/simulator/archive/bucket.ts';
import { BucketAudit } from '../../src/tools/simulator/archive/bucket-audit.ts';
import { Machine } from '../../src/tools/simulator/archive/machine.ts';
import { buildXadd, createRange, runInBatches } from './entries.ts';

export const GRACE_MS = 1000;
/** Limits that are small enough for 1500 entries to force evictions. */
export const TIERING = { localMaxBytes: 384 * KIB };

export const matchError = (pattern: RegExp | string) => ({ error: expect.stringMatching(pattern) });

export const runCommand = (machine: Machine, line: string) => machine.call(...line.split(' '));

export const addEntryRange = (
  machine: Machine,
  first: number,
  last: number,
  key = 's',
  ...options: Array<string | number>
) =>
  runInBatches(
    machine,
    createRange(first, last).map((id) => buildXadd(key, id, ...options)),
  );

/** Sends `lines` on a new connection. `reply` is set on the result when the last reply arrives. */
export function sendPipeline(machine: Machine, ...lines: string[]) {
  const result: { reply?: Reply } = {};
  const replies = machine.connect().sendPipeline(lines.map((line) => line.split(' ')));
  void replies.at(-1).then((reply) => Object.assign(result, { reply }));
  return result;
}

export async function waitForUpload(machine: Machine) {
  expect(await runCommand(machine, 'MR.WAITARCHIVE 20000')).toBe(1);
}

/** Creates a simulated bucket that is audited until the test ends, with functions that start daemons on it. */
export function createSimulatedArchive(limits: Partial<Limits> = {}) {
  const bucket = new Bucket();
  const violations: string[] = [];
  const audit = new BucketAudit(bucket, GRACE_MS, (reason) => violations.push(reason));
  const machines: Machine[] = [];
  onTestFinished(() => expect([...violations, ...machines.flatMap(({ failures }) => failures)]).toEqual([]));

  function createMachine(isStandby = false) {
    const options = { archiveGraceMs: GRACE_MS, archivePartBytes: 32 * KIB, workPerSlice: 2000, ...limits };
    machines.push(Object.assign(new Machine(bucket, { seed: machines.length + 1, limits: options }), { isStandby }));
    return machines.at(-1);
  }
  const startMachine = (daemon: Machine) => daemon.start().then(() => daemon);
  return {
    bucket,
    audit,
    createMachine,
    advanceTime: (ms: number) => bucket.clock.advanceTime(ms),
    /** Starts a writer, and waits until entries 1 to `count` of stream `s` are uploaded. */
    async startWriter(count = 1) {
      const daemon = await startMachine(createMachine());
      await addEntryRange(daemon, 1, count);
      await waitForUpload(daemon);
      return daemon;
    },
    startStandby: () => startMachine(createMachine(true)),
    async startRestored() {
      const daemon = createMachine();
      await daemon.clock.runUntilSettled(daemon.restore());
      return startMachine(daemon);
    },
    /** Asserts that starting `daemon` fails with `messagePattern` and does not modify the archive. */
    async expectStartRejected(daemon: Machine, messagePattern: RegExp) {
      // Ignore the objects that test conditional writes, which the daemon deletes one second after their last write.
      const getObjects = () => [...bucket.objects].filter(([name]) => !name.startsWith('probe.'));
      const before = getObjects();
      await expect(daemon.start()).rejects.toThrow(messagePattern);
      daemon.kill();
      expect(getObjects()).toEqual(before);
    },
  };
}
