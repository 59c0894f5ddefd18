import type { Retention } from '../api/rules.ts';
import type { Stream } from '../api/streams.ts';
import { formatEntryCount } from '../format.ts';
import { COUNT, DURATION, formatQuantity, SIZE } from '../quantity.ts';
import { PropertyList } from '../ui/property-list.tsx';
import { RetentionButton } from './edit.tsx';

const WHEN_FULL = { drop: 'Drops the oldest', refuse: 'Rejects new entries' };

const formatLimits = ({ maxlen, maxbytes, maxage, acked, whenfull }: Retention) => ({
  'Max entries': formatQuantity(COUNT, maxlen) ?? '–',
  'Max size': formatQuantity(SIZE, maxbytes) ?? '–',
  'When full': whenfull ? WHEN_FULL[whenfull] : '–',
  'Max age': formatQuantity(DURATION, maxage) ?? '–',
  'Acknowledged entries': acked ? 'Removed' : 'Retained',
});

export function RetentionView({ stream }: { stream: Stream }) {
  const { retention, dropped, droppedUnfinished, ageless } = stream;
  const counts = { 'Dropped by limits': dropped, 'Dropped unacknowledged': droppedUnfinished };
  return (
    <section aria-label="Retention">
      <div class="toolbar">
        <p>{retention ? 'The daemon keeps the stream within these limits.' : 'This stream keeps every entry.'}</p>
        <RetentionButton stream={stream} />
      </div>
      {retention && <PropertyList properties={formatLimits(retention)} />}
      {(retention || dropped > 0) && <PropertyList properties={counts} />}
      {retention?.maxage && ageless > 0 && (
        <p class="aside">
          Max age does not apply to IDs that are not timestamps: {formatEntryCount(ageless)} in this stream.
        </p>
      )}
    </section>
  );
}
