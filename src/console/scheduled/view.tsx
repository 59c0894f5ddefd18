import { useState } from 'preact/hooks';
import { deleteResource } from '../api/request.ts';
import { type DueTime, listScheduled, type ScheduledEntry, scheduleEntry } from '../api/scheduled.ts';
import { FieldInputs, parseFields } from '../entries/add.tsx';
import { formatDuration, formatTime } from '../format.ts';
import { REFRESH_INTERVAL_MS } from '../limits.ts';
import { DURATION } from '../quantity.ts';
import { usePage } from '../state/paging.ts';
import { Dialog, DialogButton } from '../ui/dialog.tsx';
import { IconButton } from '../ui/icon.tsx';
import { EmptyState, LoadStatus } from '../ui/status.tsx';
import { type Column, Pager, Table } from '../ui/table.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';

function DueInputs() {
  const [kind, setKind] = useState('in');
  return (
    <div class="field-pair">
      <div class="text-field">
        <label for="due-kind">Due</label>
        <select id="due-kind" value={kind} onChange={({ currentTarget }) => setKind(currentTarget.value)}>
          <option value="in">After a delay</option>
          <option value="at">At a time</option>
        </select>
      </div>
      {kind === 'in' ? (
        <TextField key={kind} label="Delay" name="in" hint="Such as 30 s, 15 min or 2 d." required />
      ) : (
        <TextField key={kind} label="Time" name="at" type="datetime-local" hint="In local time." required />
      )}
    </div>
  );
}

function parseDueTime(form: FormData): DueTime {
  return form.has('in') ? { in: DURATION.parse(getFormText(form, 'in')) } : { at: Date.parse(getFormText(form, 'at')) };
}

function ScheduleButton({ stream }: { stream: string }) {
  async function handleSchedule(form: FormData) {
    const { ticket } = await scheduleEntry(stream, parseFields(form), parseDueTime(form));
    return `Scheduled ${ticket}`;
  }
  return (
    <DialogButton label="Schedule entry" title="Schedule an entry" action="Schedule" onSubmit={handleSchedule}>
      <FieldInputs />
      <DueInputs />
    </DialogButton>
  );
}

function formatTimeUntil(dueAtMs: number): string {
  const seconds = Math.round((dueAtMs - Date.now()) / 1000);
  const distance = Math.abs(seconds);
  const duration = formatDuration(distance < 60 ? 1000 * distance : 60_000 * Math.round(distance / 60));
  if (seconds === 0) return 'now';
  return seconds > 0 ? `in ${duration}` : `${duration} late`;
}

export function ScheduledView({ stream }: { stream: string }) {
  const page = usePage([], (query, signal) => listScheduled(stream, query, signal), REFRESH_INTERVAL_MS);
  const rows = page.data?.scheduled;
  // The view owns the dialog state, because a row unmounts when its entry becomes due.
  const [entryToCancel, setEntryToCancel] = useState<ScheduledEntry>();
  const renderCancelButton = (entry: ScheduledEntry) => (
    <IconButton icon="close" label={`Cancel entry ${entry.ticket}`} onClick={() => setEntryToCancel(entry)} />
  );
  const columns: Column<ScheduledEntry>[] = [
    ['Due', 'key id', ({ at }) => formatTime(at)],
    ['Schedule ID', 'id wide-only', ({ ticket }) => ticket],
    ['Remaining', 'number', ({ at }) => formatTimeUntil(at)],
    ['', 'tight', renderCancelButton],
  ];
  return (
    <>
      <div class="toolbar">
        <p>Scheduled entries are stored durably and appended to the stream when due.</p>
        <ScheduleButton stream={stream} />
      </div>
      <LoadStatus resource={page} />
      {rows?.length === 0 && (
        <EmptyState title={page.pageNumber > 1 ? 'Nothing more is scheduled' : 'Nothing is scheduled'} />
      )}
      {rows?.[0] && <Table label="Scheduled entries" rows={rows} columns={columns} keyField="ticket" />}
      <Pager itemLabel="scheduled entries" page={page} />
      {entryToCancel && (
        <Dialog
          title="Cancel this scheduled entry?"
          action="Discard entry"
          isDestructive
          onSubmit={() =>
            deleteResource(`${stream}/scheduled/${entryToCancel.ticket}`).then(
              () => `Cancelled ${entryToCancel.ticket}`,
            )
          }
          onClose={() => setEntryToCancel(undefined)}
        >
          <p>
            The entry due at <bdi>{formatTime(entryToCancel.at)}</bdi> will never be added. This cannot be undone.
          </p>
        </Dialog>
      )}
    </>
  );
}
