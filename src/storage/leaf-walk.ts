import type { BackgroundJob } from '../base/background-job.ts';
import type { EntryLeaf } from '../index/entry-leaf.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import { isRedriveStream } from '../types/stream/internal-keys.ts';
import { Stream } from '../types/stream/stream.ts';

const WORK_PER_LEAF = 8;

/**
 * Calls `visitLeaf` for every leaf of every stream, yielding between time slices. An entry that stays in the index is
 * visited exactly once. `visitLeaf` returns its units of work.
 */
export async function walkLeaves(
  keyspace: Keyspace,
  job: BackgroundJob,
  visitLeaf: (stream: Stream, leaf: EntryLeaf) => number,
): Promise<void> {
  for (const database of [...keyspace.databases]) {
    // Skips streams and leaves created during the walk, so that it terminates.
    for (const key of database.iterateKeys(keyspace.nextKeyNumber)) {
      if (key instanceof Stream) {
        for (const leaf of (isRedriveStream(key) ? key.entries.freeze() : key.entries).iterateLeaves()) {
          const extentWork = leaf.hasExtent ? 0 : leaf.count;
          if (job.recordWork(WORK_PER_LEAF + extentWork + visitLeaf(key, leaf))) await job.yieldToEventLoop();
        }
      }
      if (job.recordWork(1)) await job.yieldToEventLoop();
    }
  }
}
