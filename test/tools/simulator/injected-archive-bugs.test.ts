// Mutation tests of the archive checks, as in injected-bugs.test.ts. Archive runs are slow, so each search begins at a
// seed that is known to detect the bug.
import { afterEach, expect, test, vi } from 'vitest';
import { MANIFEST_NAME } from '../../../src/archive/manifest.ts';
import { OrphanObjectCollector } from '../../../src/archive/orphan-object-collector.ts';
import { Verifier } from '../../../src/archive/verifier.ts';
import { KIB } from '../../../src/base/limits.ts';
import { parseSegmentName } from '../../../src/log/segment.ts';
import { ArchiveRun } from '../../../src/tools/simulator/archive/archive-run.ts';
import type { Machine } from '../../../src/tools/simulator/archive/machine.ts';
import { Violation } from '../../../src/tools/simulator/durability.ts';
import type { FaultInjector } from '../../../src/tools/simulator/run.ts';
import { setProperty, wrapMethod } from './fault-hooks.ts';

const MAX_SEEDS = 60;
/** The smallest `local-max` that the simulator generates. With this value, every run evicts segments. */
const MIN_LOCAL_MAX_BYTES = 192 * KIB;

type Bug = [firstSeed: number, expectedMessage: RegExp, faultInjector: FaultInjector<Machine>];

const injectIntoMachine = (inject: (machine: Machine) => void): FaultInjector<Machine> => ({
  beforeFirstStart: inject,
});

const skipVerification = (localMaxBytes: number): FaultInjector<Machine> =>
  injectIntoMachine(({ limits }) => {
    setProperty(limits, 'localMaxBytes', localMaxBytes);
    vi.spyOn(Verifier.prototype, 'verifyFile').mockResolvedValue(true);
  });

const BUGS: Record<string, Bug> = {
  'the manifest is written unconditionally': [
    4,
    /followed another writer's|log end regressed|a replaced writer returned 1/,
    injectIntoMachine(({ objectStore, bucket }) =>
      wrapMethod(
        objectStore,
        'putConditionally',
        (put) => (name, bytes, tag) => put(name, bytes, name === MANIFEST_NAME ? bucket.objects.get(name)?.tag : tag),
      ),
    ),
  ],
  'a failed upload is treated as complete': [
    3,
    /references missing object/,
    injectIntoMachine(({ objectStore }) =>
      wrapMethod(objectStore, 'put', (put) => (name, bytes) => put(name, bytes).catch(() => {})),
    ),
  ],
  'objects are deleted during their grace period': [
    1,
    /into its grace period/,
    // Only the daemon's grace period becomes 0. The bucket audit keeps the original value.
    { afterEachStart: ({ limits }) => setProperty(limits, 'archiveGraceMs', 0) },
  ],
  'objects that the manifest drops are never deleted': [
    17,
    /orphan object .* was not deleted/,
    injectIntoMachine(() => vi.spyOn(OrphanObjectCollector.prototype, 'recordDroppedObjects').mockReturnValue()),
  ],
  'MR.WAITARCHIVE does not wait': [
    2,
    /was durable, but|matches no state/,
    {
      afterEachStart: ({ archive, clock }) =>
        wrapMethod(archive, 'notifyWhenUploaded', () => (waiter) => clock.setTimeout(1, () => waiter('archived'))),
    },
  ],
  'a standby returns expired keys': [
    8,
    /the standby matches no state/,
    injectIntoMachine((machine) =>
      wrapMethod(machine, 'boot', (boot) => async () => {
        await boot();
        const { store } = machine.storage;
        wrapMethod(store, 'expireIfDue', (expireIfDue) => (key) => !store.readOnlyReason && expireIfDue(key));
      }),
    ),
  ],
  'a segment is evicted without verification': [4, /was evicted while/, skipVerification(MIN_LOCAL_MAX_BYTES)],
  'lost objects are not repaired': [1, /returned 1 while/, skipVerification(Number.POSITIVE_INFINITY)],
  'a repair uploads the corrupt bytes again': [
    4,
    /immutable object .* changed/,
    injectIntoMachine(({ objectStore, bucket }) =>
      wrapMethod(objectStore, 'put', (put) => (name, bytes) => put(name, bucket.objects.get(name)?.bytes ?? bytes)),
    ),
  ],
  'evicted segments remain in the directory': [
    10,
    /above local-max/,
    injectIntoMachine((machine) =>
      wrapMethod(machine.disk, 'remove', (remove) => (name) => {
        if (parseSegmentName(name)) machine.disk.files.set(`leaked ${name}`, machine.getFile(name));
        return remove(name);
      }),
    ),
  ],
};

afterEach(() => {
  vi.restoreAllMocks();
});

test.each(Object.keys(BUGS))('the simulator detects that %s', async (name) => {
  const [firstSeed, expectedMessage, faultInjector] = BUGS[name];
  for (let seed = firstSeed; seed < firstSeed + MAX_SEEDS; seed++) {
    const run = ArchiveRun.fromSeed(seed, 'always', faultInjector);
    const failure = await run.runRounds().catch((error) => error);
    if (!failure) continue;
    if (!(failure instanceof Violation)) throw failure;
    if (!expectedMessage.test(failure.message)) continue;
    vi.restoreAllMocks();
    return ArchiveRun.fromSeed(seed, 'always').runRounds();
  }
  expect.fail(`none of ${MAX_SEEDS} seeds reported ${expectedMessage}`);
});
