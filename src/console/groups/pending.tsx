import { useState } from 'preact/hooks';
import { acknowledgeEntries, claimEntries, type Group, listPending, type PendingEntry } from '../api/groups.ts';
import { formatCount, formatDuration, formatEntryCount } from '../format.ts';
import { PAGE_ROWS, REFRESH_INTERVAL_MS } from '../limits.ts';
import { usePage } from '../state/paging.ts';
import { buildLink, createStreamRoute, route } from '../state/route.ts';
import { useAction } from '../ui/action.ts';
import { DialogButton } from '../ui/dialog.tsx';
import { ErrorMessage, LoadStatus } from '../ui/status.tsx';
import { type Column, Pager, Table } from '../ui/table.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';
import { showToast } from '../ui/toast.tsx';

function ClaimButton({ group, ids, onClaimed }: { group: Group; ids: readonly string[]; onClaimed(): void }) {
  async function handleSubmit(form: FormData) {
    if (ids.length === 0) throw new Error('These entries are no longer pending.');
    const consumer = getFormText(form, 'consumer');
    const claimed = await claimEntries(group.path, ids, consumer, 1000 * Number(getFormText(form, 'idleSeconds')));
    onClaimed();
    return `Claimed ${claimed} of ${formatEntryCount(ids.length)} for ${consumer}`;
  }
  return (
    <DialogButton
      label="Claim"
      disabled={ids.length === 0}
      title={`Claim ${formatEntryCount(ids.length)}`}
      action="Claim"
      onSubmit={handleSubmit}
    >
      <TextField label="Consumer" name="consumer" list="consumers" hint="Created if it does not exist." required />
      <datalist id="consumers">
        {group.consumers.slice(0, PAGE_ROWS).map(({ name }, index) => (
          <option key={index} value={name} />
        ))}
      </datalist>
      <TextField
        label="Min idle time, in seconds"
        name="idleSeconds"
        type="number"
        min={0}
        defaultValue="0"
        hint="Entries delivered more recently are not claimed."
      />
    </DialogButton>
  );
}

export function Pending({ group }: { group: Group }) {
  const page = usePage([], (query, signal) => listPending(group.path, query, signal), REFRESH_INTERVAL_MS);
  const rows = page.data?.pending ?? [];
  const [checkedIds, setCheckedIds] = useState<readonly string[]>([]);
  // Excludes checked IDs that are no longer in `rows`, so that an action applies only to visible entries.
  const selectedIds = checkedIds.filter((id) => rows.some((row) => row.id === id));
  const { error, runAction } = useAction();

  const renderCheckbox = (label: string, ids: readonly string[]) => {
    const isChecked = ids.every((id) => selectedIds.includes(id));
    const otherIds = selectedIds.filter((id) => !ids.includes(id));
    const toggleSelection = () => setCheckedIds(isChecked ? otherIds : [...otherIds, ...ids]);
    return <input type="checkbox" aria-label={`Select ${label}`} checked={isChecked} onChange={toggleSelection} />;
  };
  const allIds = rows.map(({ id }) => id);
  const streamRoute = createStreamRoute(route.value.stream);
  const columns: Column<PendingEntry>[] = [
    [renderCheckbox('all', allIds), 'tight', ({ id }) => renderCheckbox(id, [id])],
    ['ID', 'key id', ({ id }) => <a href={buildLink({ ...streamRoute, from: id })}>{id}</a>],
    ['Consumer', '', ({ idle, consumer }) => (idle < 0 ? <span class="tag">released</span> : consumer)],
    ['Idle', 'number', ({ idle }) => (idle < 0 ? '–' : formatDuration(idle))],
    ['Deliveries', 'number wide-only', ({ deliveries }) => formatCount(deliveries)],
  ];

  async function acknowledgeSelectedEntries() {
    const { acknowledged } = await acknowledgeEntries(group.path, selectedIds);
    showToast(`Acknowledged ${formatEntryCount(acknowledged)}`);
    setCheckedIds([]);
  }

  return (
    <>
      <div class="toolbar">
        <h4>Pending entries</h4>
        <p>{selectedIds.length > 0 && `${selectedIds.length} selected`}</p>
        <button type="button" disabled={selectedIds.length === 0} onClick={() => runAction(acknowledgeSelectedEntries)}>
          Acknowledge
        </button>
        <ClaimButton group={group} ids={selectedIds} onClaimed={() => setCheckedIds([])} />
      </div>
      <ErrorMessage error={error} />
      <LoadStatus resource={page} />
      {page.data?.pending.length === 0 && <p class="aside">No pending entries.</p>}
      {rows.length > 0 && <Table label="Pending entries" rows={rows} columns={columns} keyField="id" />}
      <Pager itemLabel="pending entries" page={page} />
    </>
  );
}
