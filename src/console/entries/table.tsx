import { useMemo, useState } from 'preact/hooks';
import type { Entry } from '../api/entries.ts';
import { deleteResource } from '../api/request.ts';
import { parseDeadLetterOrigin, RedriveBar, RedriveDialog } from '../dead-letters/redrive.tsx';
import { formatBytes, formatCountWithNoun, formatIdTime } from '../format.ts';
import { Dialog } from '../ui/dialog.tsx';
import { IconButton } from '../ui/icon.tsx';
import { Fields } from './fields.tsx';

interface EntryRowProps {
  entry: Entry;
  onDelete(id: string): void;
  onRedrive(deadLetter: Entry): void;
}

function EntryRow({ entry, onDelete, onRedrive }: EntryRowProps) {
  const { id, fields, omitted } = entry;
  // The row is memoized, because entries are immutable and the page re-renders every second.
  return useMemo(
    () => (
      <tr>
        <th scope="row" class="id">
          {id}
          <small>{formatIdTime(id)}</small>
        </th>
        <td>
          {omitted ? (
            <p>
              {formatCountWithNoun(omitted.fields, 'field')}, {formatBytes(omitted.bytes)}: too large to show. Read it
              with XRANGE or the HTTP API.
            </p>
          ) : (
            <Fields fields={fields} />
          )}
        </td>
        <td class="tight">
          <div class="row-actions">
            {parseDeadLetterOrigin(entry) && (
              <IconButton icon="undo" label={`Redrive entry ${id}`} onClick={() => onRedrive(entry)} />
            )}
            <IconButton icon="delete" label={`Delete entry ${id}`} onClick={() => onDelete(id)} />
          </div>
        </td>
      </tr>
    ),
    [id, fields],
  );
}

export function EntryTable({ stream, entries }: { stream: string; entries: readonly Entry[] }) {
  // The table owns the dialog state, because the live view can unmount a row while its dialog is open.
  const [idToDelete, setIdToDelete] = useState<string>();
  const [deadLetter, setDeadLetter] = useState<Entry>();
  return (
    <>
      {entries.some(parseDeadLetterOrigin) && <RedriveBar stream={stream} />}
      <table class="entries" aria-label="Entries">
        <thead>
          <tr>
            <th>ID</th>
            <th>Fields</th>
            <td />
          </tr>
        </thead>
        <tbody>
          {entries.map((entry) => (
            <EntryRow key={entry.id} entry={entry} onDelete={setIdToDelete} onRedrive={setDeadLetter} />
          ))}
        </tbody>
      </table>
      {deadLetter && <RedriveDialog stream={stream} deadLetter={deadLetter} onClose={() => setDeadLetter(undefined)} />}
      {idToDelete && (
        <Dialog
          title="Delete this entry?"
          action="Delete entry"
          isDestructive
          onSubmit={() => deleteResource(`${stream}/entries/${idToDelete}`).then(() => `Deleted ${idToDelete}`)}
          onClose={() => setIdToDelete(undefined)}
        >
          <p>
            <bdi>{idToDelete}</bdi> will be removed from the stream. This cannot be undone.
          </p>
        </Dialog>
      )}
    </>
  );
}
