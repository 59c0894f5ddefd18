import type { Entry } from '../api/entries.ts';
import { getDisplayName } from '../api/names.ts';
import { redriveDeadLetters } from '../api/rules.ts';
import { formatCountWithNoun } from '../format.ts';
import { Dialog, DialogButton } from '../ui/dialog.tsx';

const DEAD_LETTER_FIELDS = ['mr.source', 'mr.group', 'mr.id', 'mr.deliveries'];

/** Returns the source stream and group of a dead letter, or undefined for any other entry. */
export function parseDeadLetterOrigin({ fields }: Entry): { source: string; group: string } | undefined {
  const trailingFields = fields.slice(-DEAD_LETTER_FIELDS.length);
  const isDeadLetter =
    fields.length > trailingFields.length &&
    trailingFields.every(({ name }, index) => name === DEAD_LETTER_FIELDS[index]);
  return isDeadLetter ? { source: trailingFields[0].value, group: trailingFields[1].value } : undefined;
}

const REDRIVE_FAILURE_HINT =
  'A dead letter is skipped if its source stream or group was deleted, its ID is pending there, or you lack read and write access to that stream.';

async function submitRedrive(stream: string, ids?: readonly string[]): Promise<string> {
  const count = await redriveDeadLetters(stream, ids);
  if (count === 0) throw new Error(`Nothing was redriven. ${REDRIVE_FAILURE_HINT}`);
  return `Redrove ${formatCountWithNoun(count, 'dead letter')}`;
}

export function RedriveBar({ stream }: { stream: string }) {
  return (
    <div class="toolbar dead-letters">
      <p>This stream contains dead letters. Redrive returns them to their source groups.</p>
      <DialogButton
        label="Redrive all"
        title="Redrive every dead letter?"
        action="Redrive all"
        onSubmit={() => submitRedrive(stream)}
      >
        <p>
          All dead letters in <bdi>{getDisplayName(stream)}</bdi>, on every page, will be redelivered to their source
          groups.
        </p>
      </DialogButton>
    </div>
  );
}

export function RedriveDialog({ stream, deadLetter, onClose }: { stream: string; deadLetter: Entry; onClose(): void }) {
  const origin = parseDeadLetterOrigin(deadLetter);
  return (
    <Dialog
      title="Redrive this dead letter?"
      action="Redrive"
      onSubmit={() => submitRedrive(stream, [deadLetter.id])}
      onClose={onClose}
    >
      <p>
        The entry will be removed from this stream and redelivered to the group <bdi>{origin?.group}</bdi> of{' '}
        <bdi>{origin?.source}</bdi>.
      </p>
    </Dialog>
  );
}
