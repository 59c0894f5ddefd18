import { isReachable } from '../api/request.ts';
import { formatCountWithNoun, formatEntryCount } from '../format.ts';
import type { SummaryMetrics } from '../metrics/summary-metrics.ts';
import { useObservable } from '../state/observable.ts';
import { Banner } from '../ui/status.tsx';

export function Banners({ metrics: { sample, isRejectingWrites } }: { metrics: SummaryMetrics }) {
  if (!useObservable(isReachable)) {
    return (
      <Banner title="The daemon is unreachable.">
        The displayed data may be stale. The console reconnects automatically.
      </Banner>
    );
  }
  return (
    <>
      {isRejectingWrites && (
        <Banner title="New entries are being rejected.">
          The disk or memory is full. Trim or delete streams, or add capacity. Consumers can still read and acknowledge.
        </Banner>
      )}
      {sample && sample.corruptPages > 0 && (
        <Banner title="The log is corrupt.">
          {formatEntryCount(sample.corruptEntries)} on {formatCountWithNoun(sample.corruptPages, 'page')} cannot be
          read. The server log lists the streams and IDs. Restore a backup, or delete those entries.
        </Banner>
      )}
      {sample && sample.repairCount > 0 && (
        <p class="card aside">
          The daemon has repaired {formatCountWithNoun(sample.repairCount, 'storage error')} since it started. Check the
          disk and the memory.
        </p>
      )}
      {sample?.archive?.role === 'fenced' ? (
        <Banner title="Another writer has taken over the archive.">
          This daemon rejects writes, and its data may be stale. Redirect clients to the new writer.
        </Banner>
      ) : (
        sample?.archive?.isFailing && (
          <Banner title="The archive is unreachable.">The daemon is retrying. See the server log for the cause.</Banner>
        )
      )}
      {sample?.archive?.role === 'standby' && (
        <p class="card aside">This is a standby. It follows the archive, and rejects writes until it is promoted.</p>
      )}
      {sample?.isSnapshotFailing && (
        <Banner title="The last snapshot could not be written.">See the server log for the cause.</Banner>
      )}
    </>
  );
}
