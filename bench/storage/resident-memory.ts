/** Measures resident memory with ten million entries, before and after their compaction. */
import { formatCount } from '../report/units.ts';
import { fillStream } from '../scale/backlog.ts';
import { createBelowTarget, createRatioRow, createRow } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import { BULK_PIPELINE } from '../traffic/producers.ts';
import { addAndCompact, mapPair, runSideBySide } from './side-by-side.ts';

const ENTRIES = 10_000_000;

export const residentMemory: Scenario = {
  name: 'resident-memory',
  run: (context) =>
    runSideBySide(context, async (sessions) => {
      const entryCount = scaleCount(ENTRIES, context.factor, BULK_PIPELINE);
      const afterAdds = await addAndCompact(sessions, async (session) => {
        await fillStream(session, entryCount);
        return session.getResidentBytes();
      });
      const afterCompaction = await mapPair(sessions, (session) => session.getResidentBytes());
      return Object.entries({ 'the last add': afterAdds, compaction: afterCompaction }).flatMap(([event, results]) => [
        createRow(`${formatCount(entryCount)} entries, after ${event}`, 'bytes', results, (bytes) => bytes),
        createRatioRow(
          'the same, against the peer',
          'factor',
          results,
          (bytes) => bytes,
          createBelowTarget(0.2, 'factor'),
        ),
      ]);
    }),
};
