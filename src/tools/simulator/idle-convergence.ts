import { findUnreclaimedSpace } from './compaction-audit.ts';
import type { SimulationRun } from './run.ts';

/** Exceeds `compactionDelayMs` plus the retry delay of a background job plus two passes of the scrubber. */
const TIMEOUT_MS = 30_000;
/** The poll interval is the duration of ten steps of the compaction job. */
const POLL_INTERVAL_MS = 1000;

/** Asserts that an idle daemon reclaims its garbage, rewrites destroyed pages, and then stops creating segments. */
export async function assertIdleConvergence(run: SimulationRun): Promise<void> {
  const { simulation, fileFaults } = run;
  const listSegments = (): string =>
    simulation.storage.log.segments
      .listAll()
      .map(({ name }) => name)
      .join();
  for (let waitedMs = 0; !run.isDown; waitedMs += POLL_INTERVAL_MS) {
    const previousSegments = listSegments();
    await run.waitIdle(POLL_INTERVAL_MS);
    const problem =
      listSegments() === previousSegments
        ? (findUnreclaimedSpace(simulation) ?? fileFaults.findUnrepairedPage(simulation.disk))
        : 'segments are still being replaced';
    if (!problem) break;
    if (waitedMs >= TIMEOUT_MS) run.reportViolation(`after ${waitedMs} ms without commands, ${problem}`);
  }
  run.assertNoViolation();
}
