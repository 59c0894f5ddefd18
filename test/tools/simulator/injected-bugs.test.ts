// Mutation tests of the simulator. For each injected bug, some seed must report the expected violation, and the same
// seed must pass without the bug.
import { expect, test } from 'vitest';
import { EntryCursor } from '../../../src/index/entry-index.ts';
import { compareIds } from '../../../src/index/stream-id.ts';
import { isInternalKey } from '../../../src/keyspace/key.ts';
import type { FsyncPolicy } from '../../../src/log/options.ts';
import type { Capture } from '../../../src/storage/snapshot/capture.ts';
import { BrokerWorkload } from '../../../src/tools/simulator/broker/broker-workload.ts';
import { Violation } from '../../../src/tools/simulator/durability.ts';
import { KeyWorkload } from '../../../src/tools/simulator/key-workload.ts';
import { type FaultInjector, SimulationRun } from '../../../src/tools/simulator/run.ts';
import type { Simulation } from '../../../src/tools/simulator/simulation.ts';
import type { WorkloadFactory } from '../../../src/tools/simulator/workload.ts';
import type { Effect } from '../../../src/types/effects.ts';
import type { Group } from '../../../src/types/stream/group.ts';
import { isRedriveStream, isSchedule } from '../../../src/types/stream/internal-keys.ts';
import { Stream } from '../../../src/types/stream/stream.ts';
import { injectIntoFiles, overrideProperty, setProperty, wrapMethod } from './fault-hooks.ts';

const MAX_SEEDS = 200;
const LOST_WRITE = /was durable, but/;
const UNKNOWN_STATE = /the recovered state is not in the history/;
const CORRUPT_LOG = /the daemon failed: .*(corrupt|damaged)/;
const UNREADABLE_ENTRY = /cannot be read|found corruption|data is lost/;
const MISSING_SEGMENT = /the daemon failed: .*missing/;

type DaemonComponents = Pick<Simulation['storage'], 'store' | 'log' | 'snapshots'> &
  Pick<Simulation['services'], 'broker'>;
type Bug = [expectedMessage: RegExp, faultInjector: FaultInjector, policy?: FsyncPolicy];

/** Calls `inject` with the storage components and the broker after each start. */
const injectIntoDaemon = (inject: (components: DaemonComponents) => void): FaultInjector => ({
  afterEachStart: ({ storage: { store, log, snapshots }, services: { broker } }) =>
    inject({ store, log, snapshots, broker }),
});
const skipSync = async (): Promise<void> => {};

const STORAGE_BUGS: Record<string, Bug> = {
  'the disk skips syncs of the log': [
    LOST_WRITE,
    injectIntoFiles(({ mode }) => mode === 'write' && { sync: skipSync }),
  ],
  'the disk skips syncs of new files': [
    CORRUPT_LOG,
    injectIntoFiles(({ name }) => name.endsWith('.tmp') && { sync: skipSync }),
  ],
  'the disk ignores O_DSYNC': [
    LOST_WRITE,
    {
      beforeFirstStart: ({ disk }) =>
        wrapMethod(disk, 'open', (open) => (name, mode) => open(name, mode === 'write-through' ? 'write' : mode)),
    },
  ],
  'the disk skips directory syncs': [
    LOST_WRITE,
    { beforeFirstStart: ({ disk }) => wrapMethod(disk, 'syncDirectory', () => skipSync) },
  ],
  'a short write is treated as complete': [
    CORRUPT_LOG,
    injectIntoFiles(
      ({ file, name }) =>
        name.endsWith('.log') && { write: (bytes, offset) => file.write(bytes.subarray(0, 6000), offset) },
    ),
  ],
  'a failed sync is retried': [
    CORRUPT_LOG,
    injectIntoFiles(({ file }) => ({ sync: () => file.sync().catch(file.sync) })),
  ],
  'recovery trusts cached pages after a failed sync': [
    CORRUPT_LOG,
    injectIntoFiles(({ file, name, mode }) => {
      // Skipping writes of unchanged bytes affects only recovery, because no other code rewrites identical bytes.
      const writeIfChanged = async (bytes: Uint8Array, offset: number): Promise<void> => {
        const existing = Buffer.alloc(bytes.length);
        if ((await file.read(existing, offset)) < bytes.length || !existing.equals(bytes))
          await file.write(bytes, offset);
      };
      return mode === 'write' && name.endsWith('.log') && { write: writeIfChanged };
    }),
  ],
  'a reply is released before its sync completes': [
    LOST_WRITE,
    injectIntoFiles(({ file, mode }) => mode === 'write' && { sync: async () => void file.sync().catch(() => {}) }),
  ],
  'a read does not wait for the commit of the write that it returns': [
    LOST_WRITE,
    injectIntoDaemon(({ store }) =>
      wrapMethod(store, 'find', (find) => (database, name) => {
        const { dependsOnBatch } = store;
        const key = find(database, name);
        // Drop the batch dependency only for non-stream keys, because stream entries are unreadable until written.
        if (!(key instanceof Stream)) store.dependsOnBatch = dependsOnBatch;
        return key;
      }),
    ),
  ],
  'everysec never syncs': [
    LOST_WRITE,
    injectIntoDaemon(({ log }) => setProperty(log.writer, 'policy', 'no')),
    'everysec',
  ],
  'a segment is deleted while replay needs it': [
    MISSING_SEGMENT,
    injectIntoDaemon(({ snapshots, log }) =>
      overrideProperty(snapshots, 'replayFromPage', () => log.writer.activeSegment.firstPage),
    ),
  ],
  'a segment is deleted while a reply reads it': [
    /^X\w+ \w+ returned|could not (be )?read/,
    injectIntoDaemon(({ log }) => wrapMethod(log.pins, 'pinActiveReads', () => () => [])),
  ],
  'a snapshot is not a point-in-time copy': [
    /the daemon failed: .*effect|not in the history/,
    injectIntoDaemon(({ store }) =>
      wrapMethod(store, 'commit', (commit) => (effect) => {
        const { capture } = store;
        store.capture = undefined;
        try {
          commit(effect);
        } finally {
          store.capture = capture;
        }
      }),
    ),
  ],
  'an expiry is not logged': [
    UNKNOWN_STATE,
    injectIntoDaemon(({ store, log: { writer } }) =>
      wrapMethod(store, 'expireIfDue', (expireIfDue) => (key) => {
        const { length } = writer.effects;
        const isExpired = expireIfDue(key);
        writer.effects.length = length;
        return isExpired;
      }),
    ),
  ],
};

/** Applies the broker's effects that match `isDeferred` immediately, but logs them with the next other effect. */
const injectSplitBatch = (isDeferred: (effect: Effect) => boolean): FaultInjector =>
  injectIntoDaemon(({ store, broker, log: { writer } }) => {
    const deferredEffects: Buffer[] = [];
    let isInBrokerTask = false;
    wrapMethod(
      broker,
      'runAsCommand',
      (runAsCommand) => (action) =>
        runAsCommand(() => {
          isInBrokerTask = true;
          const result = action();
          isInBrokerTask = false;
          return result;
        }),
    );
    wrapMethod(store, 'commit', (commit) => (effect) => {
      const shouldDefer = isInBrokerTask && isDeferred(effect);
      if (!shouldDefer) for (const bytes of deferredEffects.splice(0)) writer.effects.appendBytes(bytes);
      const { length } = writer.effects;
      commit(effect);
      if (!shouldDefer) return;
      deferredEffects.push(Buffer.from(writer.effects.bytes.subarray(length, writer.effects.length)));
      writer.effects.length = length;
    });
  });

/** Unsets `field` of every stream and group while a snapshot captures them. */
const omitFromSnapshots = <Field extends keyof Stream | keyof Group>(field: Field): FaultInjector =>
  injectIntoDaemon(({ store }) => {
    let activeCapture = store.capture;
    const captureWithoutField = (capture: Capture): void => {
      const streams = [...store.keyspace.keys()].filter((key) => key instanceof Stream);
      const owners = streams.flatMap((stream) => [stream, ...(stream.groups?.values() ?? [])]);
      const originals = owners.map((owner) => ({ ...owner }));
      for (const owner of owners) if (field in owner) Object.assign(owner, { [field]: undefined });
      for (const stream of streams) capture.preserveKey(stream);
      for (const [index, owner] of owners.entries())
        if (field in owner) Object.assign(owner, { [field]: Reflect.get(originals[index], field) });
    };
    overrideProperty(
      store,
      'capture',
      () => activeCapture,
      (capture) => {
        activeCapture = capture;
        if (capture) captureWithoutField(capture as Capture);
      },
    );
  });

/** Neither applies nor logs the effects that match `isSkipped`. */
const skipEffects = (isSkipped: (effect: Effect) => boolean): FaultInjector =>
  injectIntoDaemon(({ store }) =>
    wrapMethod(store, 'commit', (commit) => (effect) => {
      if (!isSkipped(effect)) commit(effect);
    }),
  );

/** Merges two `relocate` effects whose runs were separated only by entries that have since been deleted. */
const relocateAcrossDeletedEntries = injectIntoDaemon(({ store }) => {
  let previous: Extract<Effect, { kind: 'relocate' }> | undefined;
  wrapMethod(store, 'commit', (commit) => (effect) => {
    if (effect.kind === 'allocatePages') previous = undefined;
    if (effect.kind !== 'relocate') return commit(effect);
    const cursor = new EntryCursor(effect.stream.entries);
    const isAdjacent =
      previous?.stream === effect.stream &&
      cursor.seek(previous.lastId) &&
      cursor.advance() &&
      compareIds(cursor, effect.id) === 0;
    previous = previous && isAdjacent ? { ...previous, lastId: effect.lastId } : effect;
    commit(previous);
  });
});

const COMPACTION_BUGS: Record<string, Bug> = {
  'entries are relocated before their compacted segment is synced': [
    UNREADABLE_ENTRY,
    injectIntoFiles(({ name }) => name.endsWith('.blocks.tmp') && { sync: skipSync }),
  ],
  'entries are relocated before the name of their compacted segment is synced': [
    UNREADABLE_ENTRY,
    {
      beforeFirstStart({ disk }) {
        let newName = '';
        wrapMethod(disk, 'rename', (rename) => (from, to) => {
          newName = to;
          return rename(from, to);
        });
        wrapMethod(disk, 'syncDirectory', (sync) => () => (newName.endsWith('.blocks') ? skipSync() : sync()));
      },
    },
  ],
  'a victim is deleted before its relocate effects are synced': [
    UNREADABLE_ENTRY,
    injectIntoDaemon(({ log: { pins, writer } }) => {
      // Compaction pins the active reads immediately before it waits for the sync.
      let isCompacting = false;
      wrapMethod(pins, 'pinActiveReads', (pinActiveReads) => (lastPage) => {
        isCompacting = true;
        return pinActiveReads(lastPage);
      });
      wrapMethod(writer, 'waitForSync', (waitForSync) => () => {
        const shouldSkip = isCompacting;
        isCompacting = false;
        return shouldSkip ? writer.waitForCommit() : waitForSync();
      });
    }),
    'no',
  ],
  'a run is relocated across a deleted entry': [
    /^X\w+ \w+ returned|not in the history|invalid RESP|^stepUntil/,
    relocateAcrossDeletedEntries,
  ],
  'a page range is reused': [/reuses logical pages/, skipEffects(({ kind }) => kind === 'allocatePages')],
  'a rebuilt page is not rewritten': [
    /is not rewritten/,
    injectIntoDaemon(({ log }) => wrapMethod(log.segments.bitErrors, 'addRebuiltPage', () => () => {})),
  ],
  'a dead compacted segment stays on the disk': [
    /\.blocks is not in use/,
    {
      beforeFirstStart: ({ disk }) =>
        wrapMethod(disk, 'remove', (remove) => (name) => (name.endsWith('.blocks') ? Promise.resolve() : remove(name))),
    },
  ],
};

const BROKER_BUGS: Record<string, Bug> = {
  'dead-lettering is split across two batches': [
    /is both dead-lettered and|missing dead letters/,
    injectSplitBatch(
      (effect) => effect.kind === 'acknowledge' || ('counter' in effect && effect.counter === 'dead-lettered'),
    ),
  ],
  'the append of a scheduled entry is split across two batches': [
    /entries-added delta|duplicated|twice|scheduled again/,
    injectSplitBatch((effect) => effect.kind === 'delete' && isSchedule(effect.stream)),
  ],
  'a redrive is split across two batches': [
    /is both dead-lettered and|missing dead letters/,
    injectSplitBatch((effect) => effect.kind === 'delete' && !isInternalKey(effect.stream)),
  ],
  'a snapshot omits retention rules': [/the retention of/, omitFromSnapshots('retention')],
  'a snapshot omits group policies': [/the policy of/, omitFromSnapshots('policy')],
  'a snapshot omits the counters': [
    /the (dropped|missed|dead-lettered|redriven|redelivered|consumers-removed)\S* delta|missing dead letters/,
    omitFromSnapshots('counters'),
  ],
  'RENAME does not move scheduled entries': [
    /entries-added delta/,
    skipEffects((effect) => effect.kind === 'renameKey' && isSchedule(effect.key)),
  ],
  'a redriven entry depends on its source entry': [
    /so it is lost/,
    skipEffects((effect) => effect.kind === 'add' && isRedriveStream(effect.stream)),
  ],
  'DELCONSUMER drops pending entries': [
    /so it is lost|the missed delta/,
    injectIntoDaemon(({ store, broker }) =>
      wrapMethod(broker, 'deleteConsumer', () => (consumer) => {
        const { group } = consumer;
        store.commit({ kind: 'removeConsumer', stream: group.stream, group, consumer });
      }),
    ),
  ],
  'a clock step is not detected': [
    /past its retention|ahead of the clock|past CONSUMERTTL/,
    injectIntoDaemon(({ broker }) => wrapMethod(broker.clockSteps, 'detectStep', () => () => {})),
  ],
  'a forward clock step ages entries': [
    /too early/,
    injectIntoDaemon(({ broker }) =>
      wrapMethod(broker.clockSteps, 'getForwardSkew', () => () => ({ skewMs: 0, remainingMs: Infinity })),
    ),
  ],
  'a restart forgets a forward clock step': [
    /too early/,
    injectIntoDaemon(({ broker }) =>
      overrideProperty(
        broker.clockSteps,
        'encodedHistory',
        () => '',
        () => {},
      ),
    ),
  ],
  'a retried batch is stored twice': [
    /a retry returned|entries-added delta/,
    skipEffects(({ kind }) => kind === 'remember'),
  ],
};

async function expectDetection(workloadFactory: WorkloadFactory, bug: Bug): Promise<void> {
  const [expectedMessage, faultInjector, policy = 'always'] = bug;
  const otherMessages: string[] = [];
  for (let seed = 1; seed <= MAX_SEEDS; seed++) {
    const runSeed = (injector?: FaultInjector): Promise<void> => {
      const run = SimulationRun.fromSeed(seed, policy, injector);
      run.workloadFactory = workloadFactory;
      return run.runRounds();
    };
    const failure = await runSeed(faultInjector).catch((error) => error);
    if (!failure) continue;
    if (!(failure instanceof Violation)) throw failure;
    if (expectedMessage.test(failure.message)) return runSeed();
    otherMessages.push(failure.message);
  }
  expect.fail(`none of ${MAX_SEEDS} seeds reported ${expectedMessage}; the first other violation: ${otherMessages[0]}`);
}

test.each(Object.keys(STORAGE_BUGS))('the simulator detects that %s', { timeout: 600_000 }, (name) =>
  expectDetection(KeyWorkload, STORAGE_BUGS[name]),
);

test.each(Object.keys(COMPACTION_BUGS))('the simulator detects that %s', { timeout: 600_000 }, (name) =>
  expectDetection(KeyWorkload, COMPACTION_BUGS[name]),
);

test.each(Object.keys(BROKER_BUGS))('the broker audit detects that %s', { timeout: 600_000 }, (name) =>
  expectDetection(BrokerWorkload, BROKER_BUGS[name]),
);
