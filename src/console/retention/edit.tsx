import { useState } from 'preact/hooks';
import { getDisplayName } from '../api/names.ts';
import { type Retention, setRetention } from '../api/rules.ts';
import { describeStream, type Stream } from '../api/streams.ts';
import { formatBytes, formatEntryCount } from '../format.ts';
import { CLOCK_SKEW_MS } from '../limits.ts';
import { COUNT, DURATION, formatQuantity, parseQuantityField, SIZE } from '../quantity.ts';
import { type Confirmation, DialogButton } from '../ui/dialog.tsx';
import { TextField } from '../ui/text-field.tsx';

function canHaveExpiredEntries({ firstId, length, ageless, retention }: Stream, maxage: number): boolean {
  if (firstId === null || ageless === length || (retention?.maxage ?? Number.POSITIVE_INFINITY) <= maxage) return false;
  // A `firstId` that is not a timestamp can compare as expired, which only causes an unnecessary confirmation.
  return Number.parseInt(firstId, 10) < Date.now() + CLOCK_SKEW_MS - maxage;
}

function canHaveAcknowledgedEntries({ groups, length, retention }: Stream): boolean {
  return !retention?.acked && groups.length > 0 && groups.every(({ lag }) => lag < length);
}

/** Describes what each rule would remove from `stream` immediately. */
function describeRetentionLosses(retention: Retention, stream: Stream): string[] {
  const { maxlen, maxbytes, maxage, acked, whenfull } = retention;
  const excessCount = maxlen ? stream.length - maxlen : 0;
  const excessBytes = maxbytes ? stream.bytes - maxbytes : 0;
  const dropsWhenFull = whenfull !== 'refuse';
  const losses = [
    dropsWhenFull && excessCount > 0 && `the oldest ${formatEntryCount(excessCount)}, read or not`,
    dropsWhenFull && excessBytes > 0 && `the oldest ${formatBytes(excessBytes)} of entries, read or not`,
    maxage && canHaveExpiredEntries(stream, maxage) && `any entry older than ${DURATION.format(maxage)}, read or not`,
    acked && canHaveAcknowledgedEntries(stream) && 'any entry that every group has acknowledged',
  ];
  return losses.filter((loss) => typeof loss === 'string');
}

function parseRetention(form: FormData): Retention {
  const maxlen = parseQuantityField(form, 'maxlen', COUNT);
  const maxbytes = parseQuantityField(form, 'maxbytes', SIZE);
  const rejectsWhenFull = (maxlen ?? maxbytes) !== undefined && form.get('whenfull') === 'refuse';
  const maxage = parseQuantityField(form, 'maxage', DURATION);
  return { maxlen, maxbytes, maxage, acked: form.has('acked'), whenfull: rejectsWhenFull ? 'refuse' : undefined };
}

function RetentionInputs({ retention }: { retention: Retention }) {
  // `useState` retains the initial `retention`, so that a refresh does not reset an open form.
  const [{ maxlen, maxbytes, maxage, acked, whenfull }] = useState(retention);
  const renderField = (name: string, label: string, defaultValue: string | undefined, hint: string) => (
    <TextField name={name} label={label} defaultValue={defaultValue} hint={hint} />
  );
  return (
    <>
      <p>Leave a limit empty for none. Limits apply immediately, even to unacknowledged entries.</p>
      <div class="field-pair">
        {renderField('maxlen', 'Max entries', formatQuantity(COUNT, maxlen), 'Such as 100,000.')}
        {renderField('maxbytes', 'Max size', formatQuantity(SIZE, maxbytes), 'Such as 512 MiB or 2 GiB.')}
      </div>
      <div class="text-field">
        <label for="whenfull">When full</label>
        <select id="whenfull" name="whenfull">
          <option value="drop">Drop the oldest entries</option>
          <option value="refuse" selected={whenfull === 'refuse'}>
            Reject new entries
          </option>
        </select>
      </div>
      {renderField('maxage', 'Max age', formatQuantity(DURATION, maxage), 'Such as 12 h. Measured from the entry ID.')}
      <label class="check-field">
        <input type="checkbox" name="acked" defaultChecked={acked} />
        Remove an entry once every group has acknowledged it
      </label>
    </>
  );
}

export function RetentionButton({ stream: { path, retention } }: { stream: Stream }) {
  async function getConfirmation(form: FormData): Promise<Confirmation | undefined> {
    const losses = describeRetentionLosses(parseRetention(form), await describeStream(path));
    if (losses.length === 0) return undefined;
    const children = (
      <>
        <p>
          Saving removes from <bdi>{getDisplayName(path)}</bdi>:
        </p>
        <ul>
          {losses.map((loss) => (
            <li key={loss}>{loss}</li>
          ))}
        </ul>
        <p>This cannot be undone.</p>
      </>
    );
    return { title: 'Remove entries now?', action: 'Save and remove', children };
  }
  return (
    <DialogButton
      label={retention ? 'Edit retention' : 'Set retention'}
      title="Stream retention"
      action="Save retention"
      getConfirmation={getConfirmation}
      onSubmit={(form) => setRetention(path, parseRetention(form)).then(() => 'Saved the retention')}
    >
      <RetentionInputs retention={retention ?? {}} />
    </DialogButton>
  );
}
