import { type Consumer, describeGroup, type Group } from '../api/groups.ts';
import { getDisplayName } from '../api/names.ts';
import { hasStatus } from '../api/request.ts';
import { formatCount, formatDuration, formatEntryCount } from '../format.ts';
import { REFRESH_INTERVAL_MS } from '../limits.ts';
import { useSlice } from '../state/paging.ts';
import { useResource } from '../state/resource.ts';
import { buildLink } from '../state/route.ts';
import { PropertyList } from '../ui/property-list.tsx';
import { EmptyState, LoadStatus, Warning } from '../ui/status.tsx';
import { type Column, Pager, Table } from '../ui/table.tsx';
import { DestroyGroupButton } from './actions.tsx';
import { Pending } from './pending.tsx';
import { PolicyView } from './policy.tsx';

const COLUMNS: Column<Consumer>[] = [
  ['Consumer', 'key', ({ name }) => name],
  ['Pending', 'number', ({ pending }) => formatCount(pending)],
  ['Last seen', 'number', ({ idle }) => `${formatDuration(idle)} ago`],
  ['Last delivery', 'number wide-only', ({ inactive }) => (inactive < 0 ? 'never' : `${formatDuration(inactive)} ago`)],
];

function Consumers({ consumers }: { consumers: readonly Consumer[] }) {
  const page = useSlice(consumers);
  if (consumers.length === 0) return <p class="aside">No consumers yet. A consumer is created by its first read.</p>;
  return (
    <>
      <Table label="Consumers" rows={page.data.rows} columns={COLUMNS} />
      <Pager itemLabel="consumers" page={page} />
    </>
  );
}

function GroupProperties({ group }: { group: Group }) {
  const { lag, pending, consumerCount, lastDeliveredId, redelivered, deadLettered, redriven, consumersRemoved } = group;
  const progress = { Lag: lag, Pending: pending, Consumers: consumerCount, 'Last delivered': lastDeliveredId };
  const counts = { Redelivered: redelivered, 'Dead-lettered': deadLettered, Redriven: redriven };
  return (
    <>
      <PropertyList properties={progress} />
      <PropertyList properties={{ ...counts, 'Idle consumers removed': consumersRemoved }} />
    </>
  );
}

export function GroupView({ path }: { path: string }) {
  const resource = useResource([path], (signal) => describeGroup(path, signal), REFRESH_INTERVAL_MS);
  const group = resource.data;
  const allGroups = <a href={buildLink({ group: undefined })}>All groups</a>;
  if (hasStatus(resource.error, 404)) return <EmptyState title="Group not found">{allGroups}</EmptyState>;
  return (
    <section aria-label="Group">
      <header class="heading">
        <span class="breadcrumb">{allGroups}</span>
        <h3>{getDisplayName(path)}</h3>
        {group && <DestroyGroupButton group={group} />}
      </header>
      <LoadStatus resource={resource} />
      {group && (
        <>
          <GroupProperties group={group} />
          {group.missed > 0 && (
            <Warning title={`This group missed ${formatEntryCount(group.missed)}.`}>
              Retention dropped them before the group acknowledged them.
            </Warning>
          )}
          {group.deadLetterError && (
            <Warning title="Dead letters cannot be stored, so their entries stay pending.">
              {group.deadLetterError}
            </Warning>
          )}
          <PolicyView group={group} />
          <Consumers consumers={group.consumers} />
          <Pending group={group} />
        </>
      )}
    </section>
  );
}
