import { BackgroundJob } from '../base/background-job.ts';
import type { Limits } from '../base/limits.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { LogOptions } from '../log/options.ts';
import type { Store } from '../types/store.ts';
import { Stream } from '../types/stream/stream.ts';

/** The number of keys that can be expired in about one time slice. */
const KEYS_PER_SLICE = 1000;
const RECORDS_PER_SLICE = 10_000;
/** The cost of visiting one stream, in expired records. */
const WORK_PER_STREAM = 10;

/** Starts the job that deletes expired keys and idempotency records that no command accesses. */
export function startBackgroundExpiry(store: Store, { clock, limits, logger }: LogOptions): BackgroundJob {
  let pass = expireIdempotencyRecords(store, limits);
  const job = new BackgroundJob(clock, limits.workPerSlice);
  job.wake();
  job.run('expiry', logger, () => {
    if (store.readOnlyReason || !store.hasSpaceForEffect()) return;
    store.readClock();
    const hasMoreKeys = expireKeys(store);
    const { done, value: hasMoreRecords } = pass.next();
    if (done) pass = expireIdempotencyRecords(store, limits);
    store.serveBlockedClients();
    if (hasMoreKeys || hasMoreRecords) job.wake();
  });
  return job;
}

function expireKeys(store: Store): boolean {
  let remaining = KEYS_PER_SLICE;
  for (const { expiries } of store.keyspace.databases) {
    while (remaining > 0 && expiries.earliest && store.expireIfDue(expiries.earliest)) remaining--;
  }
  return remaining === 0;
}

/** Scans all streams once. After each time slice, yields whether most of the work was record expiry. */
function* expireIdempotencyRecords(store: Store, limits: Limits): Generator<boolean, void> {
  let work = 0;
  let expiredCount = 0;
  for (const stream of iterateIdempotentStreams(store.keyspace)) {
    const count = stream.idempotencyCache?.countExpired(limits, store, RECORDS_PER_SLICE) ?? 0;
    if (count > 0 && store.hasSpaceForEffect()) store.commit({ kind: 'forgetAdds', stream, count });
    expiredCount += count;
    work += WORK_PER_STREAM + count;
    if (work < RECORDS_PER_SLICE) continue;
    yield 2 * expiredCount > work;
    work = expiredCount = 0;
  }
}

function* iterateIdempotentStreams({ databases }: Keyspace): Generator<Stream> {
  for (const [number, database] of databases.entries()) {
    for (const key of database.keysWithExpiringItems) {
      // Stops if FLUSHDB or FLUSHALL has replaced the `Database` object since the last yield.
      if (databases[number] !== database) break;
      if (key instanceof Stream) yield key;
    }
  }
}
