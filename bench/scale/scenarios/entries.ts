import { formatCount } from '../../report/units.ts';
import { BULK_PIPELINE } from '../../traffic/producers.ts';
import { fillAndCrash } from '../backlog.ts';
import { createPeerTarget, createPingRow, createRow } from '../rows.ts';
import { type Scenario, scaleCount } from '../scenario.ts';
import { takeSnapshot } from '../snapshot.ts';

const ENTRIES = 10_000_000;
const MEMORY = createPeerTarget("at most 1/5 of peer's", (own, peer) => own <= peer / 5);
const RESTART = createPeerTarget("at most 1/10 of peer's", (own, peer) => own <= peer / 10);

export const entries: Scenario = {
  name: 'entries',
  async run({ factor, runOnBothServers }) {
    const count = scaleCount(ENTRIES, factor, BULK_PIPELINE);
    const results = await runOnBothServers(async (session) => {
      const metrics = await fillAndCrash(session, count);
      // Take the snapshot after the crash, because an earlier snapshot would leave no log to replay at restart.
      await takeSnapshot(session);
      return metrics;
    });
    return [
      createRow(
        `resident memory, ${formatCount(count)} entries`,
        'bytes',
        results,
        (each) => each.residentBytes,
        MEMORY,
      ),
      createRow('start to first answer after kill -9', 'ms', results, (each) => each.restartMs, RESTART),
      createPingRow(results),
    ];
  },
};
