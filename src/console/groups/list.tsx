import type { GroupSummary } from '../api/groups.ts';
import { getDisplayName } from '../api/names.ts';
import type { Stream } from '../api/streams.ts';
import { formatCount } from '../format.ts';
import { useSlice } from '../state/paging.ts';
import { buildLink } from '../state/route.ts';
import { EmptyState } from '../ui/status.tsx';
import { type Column, Pager, Table } from '../ui/table.tsx';
import { CreateGroupButton } from './actions.tsx';

const renderName = ({ path, missed, deadLettered, deadLetterError }: GroupSummary) => (
  <>
    <a href={buildLink({ group: path })}>{getDisplayName(path)}</a>
    {missed > 0 && <span class="tag is-error">{formatCount(missed)} missed</span>}
    {deadLettered > 0 && <span class="tag">{formatCount(deadLettered)} dead-lettered</span>}
    {deadLetterError && <span class="tag is-error">dead-lettering failed</span>}
  </>
);

export function GroupList({ stream }: { stream: Stream }) {
  const page = useSlice(stream.groups);
  if (stream.groups.length === 0) {
    return (
      <EmptyState title="No groups yet">
        <p>A group distributes a stream’s entries among consumers and tracks their acknowledgements.</p>
        <CreateGroupButton stream={stream.path} />
      </EmptyState>
    );
  }
  const renderLag = ({ lag }: GroupSummary) => (
    <>
      <meter class="wide-only" aria-label="Undelivered fraction of the stream" value={lag} max={stream.length || 1} />
      {formatCount(lag)}
    </>
  );
  const columns: Column<GroupSummary>[] = [
    ['Group', 'key', renderName],
    ['Lag', 'number', renderLag],
    ['Pending', 'number', ({ pending }) => formatCount(pending)],
    ['Consumers', 'number', ({ consumerCount }) => formatCount(consumerCount)],
    ['Last delivered', 'id number wide-only', ({ lastDeliveredId }) => lastDeliveredId],
  ];
  return (
    <>
      <div class="toolbar">
        <p>Lag counts undelivered entries. Pending counts delivered, unacknowledged entries.</p>
        <CreateGroupButton stream={stream.path} />
      </div>
      <Table label="Groups" rows={page.data.rows} columns={columns} keyField="path" />
      <Pager itemLabel="groups" page={page} />
    </>
  );
}
