import { useState } from 'preact/hooks';
import { getDisplayName } from '../api/names.ts';
import { deleteResource } from '../api/request.ts';
import { type Stream, trimStream } from '../api/streams.ts';
import { formatCountWithNoun, formatEntryCount } from '../format.ts';
import { createStreamRoute, pushRoute } from '../state/route.ts';
import { DialogButton } from '../ui/dialog.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';

function TrimRule() {
  const [rule, setRule] = useState('maxlen');
  return (
    <>
      <select name="rule" aria-label="Rule" value={rule} onChange={({ currentTarget }) => setRule(currentTarget.value)}>
        <option value="maxlen">Keep a number of entries</option>
        <option value="minid">Keep entries from an ID on</option>
      </select>
      {rule === 'maxlen' ? (
        <TextField key={rule} label="Entries to keep" name="threshold" type="number" min={0} required />
      ) : (
        <TextField key={rule} label="Oldest ID to keep" name="threshold" required />
      )}
    </>
  );
}

export function TrimButton({ path }: { path: string }) {
  async function handleTrim(form: FormData) {
    const { trimmed } = await trimStream(path, { [getFormText(form, 'rule')]: getFormText(form, 'threshold').trim() });
    return `Removed ${formatEntryCount(trimmed)}`;
  }
  return (
    <DialogButton label="Trim" title="Trim this stream?" action="Trim stream" isDestructive onSubmit={handleTrim}>
      <p>
        The oldest entries of <bdi>{getDisplayName(path)}</bdi> will be removed, read or not. This cannot be undone.
      </p>
      <TrimRule />
    </DialogButton>
  );
}

export function DeleteStreamButton({ path, stream }: { path: string; stream?: Stream }) {
  async function handleDelete() {
    await deleteResource(path);
    pushRoute(createStreamRoute());
    return `Deleted ${getDisplayName(path)}`;
  }
  const contents = stream
    ? `${formatEntryCount(stream.length)} and ${formatCountWithNoun(stream.groupCount, 'group')}`
    : 'contents';
  return (
    <DialogButton
      label="Delete"
      variant="danger"
      title="Delete this stream?"
      action="Delete stream"
      isDestructive
      onSubmit={handleDelete}
    >
      <p>
        <bdi>{getDisplayName(path)}</bdi> will be deleted, with its {contents}. This cannot be undone.
      </p>
      {stream && stream.scheduled > 0 && (
        <p>Its {formatCountWithNoun(stream.scheduled, 'scheduled entry', 'scheduled entries')} will be cancelled.</p>
      )}
    </DialogButton>
  );
}
