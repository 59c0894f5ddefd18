import { getDisplayName } from '../api/names.ts';
import type { Stream } from '../api/streams.ts';
import { formatCountWithNoun, formatEntryCount } from '../format.ts';
import { buildLink } from '../state/route.ts';
import { Warning } from '../ui/status.tsx';

/** Omits the warnings that `GroupView` already displays for `selectedGroup`. */
export function Warnings({ stream, selectedGroup }: { stream: Stream; selectedGroup?: string }) {
  const { droppedUnfinished, scheduleError, groups } = stream;
  const [failingGroup, ...others] = groups.filter(
    ({ path, deadLetterError }) => deadLetterError && path !== selectedGroup,
  );
  return (
    <>
      {droppedUnfinished > 0 && !selectedGroup && (
        <Warning title={`Limits dropped ${formatEntryCount(droppedUnfinished)} that a group had not acknowledged.`}>
          See which <a href={buildLink({ tab: 'groups' })}>groups</a> are lagging, or change the{' '}
          <a href={buildLink({ tab: 'retention' })}>retention</a>.
        </Warning>
      )}
      {scheduleError && <Warning title="Scheduled entries are due, and cannot be added.">{scheduleError}</Warning>}
      {failingGroup && (
        <Warning title="Dead letters cannot be stored.">
          In <a href={buildLink({ group: failingGroup.path })}>{getDisplayName(failingGroup.path)}</a>
          {others.length > 0 && ` and ${formatCountWithNoun(others.length, 'other group')}`}:{' '}
          {failingGroup.deadLetterError}
        </Warning>
      )}
    </>
  );
}
