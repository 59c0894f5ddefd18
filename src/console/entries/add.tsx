import { useState } from 'preact/hooks';
import { addEntry, type Field } from '../api/entries.ts';
import { formatStreamPath } from '../api/names.ts';
import { createStreamRoute, pushRoute } from '../state/route.ts';
import { DialogButton } from '../ui/dialog.tsx';
import { IconButton } from '../ui/icon.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';

export function FieldInputs() {
  const [rows, setRows] = useState([0]);
  return (
    <fieldset>
      <legend>Fields</legend>
      {rows.map((row, index) => (
        <div key={row} class="field-inputs">
          <input name="name" aria-label={`Name of field ${index + 1}`} placeholder="Name" autocomplete="off" required />
          <textarea name="value" aria-label={`Value of field ${index + 1}`} placeholder="Value" rows={1} />
          {rows.length > 1 && (
            <IconButton
              icon="close"
              label={`Remove field ${index + 1}`}
              onClick={() => setRows(rows.filter((other) => other !== row))}
            />
          )}
        </div>
      ))}
      <button type="button" onClick={() => setRows([...rows, Math.max(...rows) + 1])}>
        Add field
      </button>
    </fieldset>
  );
}

export function parseFields(form: FormData): Field[] {
  const values = form.getAll('value');
  return form.getAll('name').map((name, index) => ({ name: String(name), value: String(values[index]) }));
}

/** If `stream` is omitted, prompts for a key and opens that stream after the add. */
export function AddEntryButton({ label, variant, stream }: { label: string; variant?: 'primary'; stream?: string }) {
  async function handleAdd(form: FormData) {
    const path = stream ?? formatStreamPath(getFormText(form, 'key'));
    const id = await addEntry(path, parseFields(form), getFormText(form, 'entryId').trim() || undefined);
    if (!stream) pushRoute(createStreamRoute(path));
    return `Added ${id}`;
  }
  return (
    <DialogButton
      label={label}
      variant={variant}
      title={stream ? 'Add an entry' : 'Create a stream'}
      action="Add entry"
      onSubmit={handleAdd}
    >
      {!stream && <TextField label="Key" name="key" hint="If the stream exists, the entry is added to it." required />}
      <FieldInputs />
      <TextField label="ID" name="entryId" placeholder="*" hint="Leave empty to generate an ID." />
    </DialogButton>
  );
}
