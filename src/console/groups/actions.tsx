import { createGroup, type Group } from '../api/groups.ts';
import { formatGroupPath, getDisplayName } from '../api/names.ts';
import { deleteResource } from '../api/request.ts';
import { formatCountWithNoun } from '../format.ts';
import { pushRoute } from '../state/route.ts';
import { DialogButton } from '../ui/dialog.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';

export function CreateGroupButton({ stream }: { stream: string }) {
  async function handleCreate(form: FormData) {
    const start = getFormText(form, 'start').trim();
    const { path } = await createGroup(formatGroupPath(stream, getFormText(form, 'group')), start);
    pushRoute({ group: path });
    return `Created ${getDisplayName(path)}`;
  }
  return (
    <DialogButton label="New group" title="Create a group" action="Create group" onSubmit={handleCreate}>
      <TextField label="Name" name="group" required />
      <TextField
        label="Read after"
        name="start"
        defaultValue="$"
        hint="An ID, 0 for all, or $ for new only."
        required
      />
    </DialogButton>
  );
}

export function DestroyGroupButton({ group: { path, consumerCount, pending } }: { group: Group }) {
  async function handleDestroy() {
    await deleteResource(path);
    pushRoute({ group: undefined });
    return `Destroyed ${getDisplayName(path)}`;
  }
  return (
    <DialogButton
      label="Destroy"
      variant="danger"
      title="Destroy this group?"
      action="Destroy group"
      isDestructive
      onSubmit={handleDestroy}
    >
      <p>
        <bdi>{getDisplayName(path)}</bdi> will be destroyed, with its {formatCountWithNoun(consumerCount, 'consumer')}{' '}
        and its list of {formatCountWithNoun(pending, 'pending entry', 'pending entries')}. The stream keeps its
        entries. This cannot be undone.
      </p>
    </DialogButton>
  );
}
