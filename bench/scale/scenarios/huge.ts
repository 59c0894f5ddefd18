import { getFreeBytes } from '../../machine.ts';
import { formatCount, GB, MB } from '../../report/units.ts';
import { BULK_PIPELINE } from '../../traffic/producers.ts';
import { fillAndCrash } from '../backlog.ts';
import { createPingRow, createRow, type Target } from '../rows.ts';
import { type Scenario, scaleCount } from '../scenario.ts';

const ENTRIES = 100_000_000;
const REQUIRED_DISK_BYTES = 30 * GB;
const MEMORY: Target = { text: 'at most 900 MB', isMet: (own) => own <= 900 * MB };

export const huge: Scenario = {
  name: 'huge',
  async run({ factor, parentDir, runOnMillrace }) {
    const free = getFreeBytes(parentDir);
    if (free < REQUIRED_DISK_BYTES) {
      throw new Error(`needs ${REQUIRED_DISK_BYTES / GB} GB free, and ${parentDir} has ${(free / GB).toFixed(1)} GB`);
    }
    const count = scaleCount(ENTRIES, factor, BULK_PIPELINE);
    const results = await runOnMillrace((session) => fillAndCrash(session, count));
    return [
      createRow(
        `resident memory, ${formatCount(count)} entries`,
        'bytes',
        results,
        (each) => each.residentBytes,
        MEMORY,
      ),
      createRow('start to first answer after kill -9', 'ms', results, (each) => each.restartMs),
      createPingRow(results),
    ];
  },
};
