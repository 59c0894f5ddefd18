import { BackgroundJob } from '../../base/background-job.ts';
import type { Logger } from '../../base/logger.ts';
import type { Keyspace } from '../../keyspace/keyspace.ts';
import type { Log } from '../../log/log.ts';
import type { LogOptions } from '../../log/options.ts';
import { FIRST_COMPACTED_PAGE } from '../../log/segment.ts';
import type { Stream } from '../../types/stream/stream.ts';
import type { Reclaimer } from '../compaction/reclaimer.ts';
import { walkLeaves } from '../leaf-walk.ts';
import type { Snapshots } from '../snapshot/snapshots.ts';
import { type CorruptEntry, findCorruptInLeaf } from './corrupt-entries.ts';

const MAX_STREAMS_LOGGED = 100;
/** The maximum fraction of time spent recounting corrupt entries. */
const RECOUNT_TIME_FRACTION = 0.02;

/** Counts and logs the entries in corrupt pages, and takes snapshots so that recovery skips those pages. */
export class CorruptionMonitor {
  corruptEntryCount = 0;
  private readonly keyspace: Keyspace;
  private readonly log: Log;
  private readonly logger: Logger;
  private readonly job: BackgroundJob;
  private seenDetectionCount = 0;

  constructor(keyspace: Keyspace, log: Log, snapshots: Snapshots, reclaimer: Reclaimer, options: LogOptions) {
    const { clock, limits, logger } = options;
    this.keyspace = keyspace;
    this.log = log;
    this.logger = logger;
    this.job = new BackgroundJob(clock, limits.workPerSlice);
    this.job.run('corruptionCount', logger, async () => {
      const { corruption } = log;
      // Takes a snapshot to move the start of replay past a corrupt frame, which could make recovery fail.
      if (corruption.hasCorruptPageIn(snapshots.replayFromPage, FIRST_COMPACTED_PAGE)) await snapshots.takeSnapshot();
      const startedMs = clock.elapsedMs();
      const hasNewCorruption = corruption.detectionCount > this.seenDetectionCount;
      if (!hasNewCorruption && this.corruptEntryCount === 0) return;
      this.seenDetectionCount = corruption.detectionCount;
      const previousCount = this.corruptEntryCount;
      await this.countCorruptEntries(hasNewCorruption);
      // Compaction cannot move a corrupt entry, so its deletion may free a segment.
      if (this.corruptEntryCount < previousCount) reclaimer.requestPass();
      await this.job.sleep((clock.elapsedMs() - startedMs) / RECOUNT_TIME_FRACTION);
    });
  }

  stop(): Promise<void> {
    return this.job.stop();
  }

  private async countCorruptEntries(hasNewCorruption: boolean): Promise<void> {
    const corruptRanges = new Map<Stream, { count: number; first: CorruptEntry; last: CorruptEntry }>();
    let total = 0;
    await walkLeaves(this.keyspace, this.job, (stream, leaf) => {
      const corruptEntries = findCorruptInLeaf(this.log.corruption, leaf);
      total += corruptEntries.length;
      const [first, last] = [corruptEntries[0], corruptEntries.at(-1)];
      if (!last) return 0;
      const range = corruptRanges.get(stream) ?? { count: 0, first };
      if (range.count > 0 || corruptRanges.size < MAX_STREAMS_LOGGED)
        corruptRanges.set(stream, { count: range.count + corruptEntries.length, first: range.first, last });
      return 4 * leaf.count;
    });
    this.corruptEntryCount = total;
    if (!hasNewCorruption) return;
    for (const [{ database, name: key }, { count, first, last }] of corruptRanges) {
      const fields = { database, key, count, firstId: `${first.id}`, lastId: `${last.id}`, place: first.location };
      this.logger.error(fields, 'entries are corrupt, and will not be served');
    }
  }
}
