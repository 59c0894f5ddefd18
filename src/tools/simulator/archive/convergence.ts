import { Violation } from '../durability.ts';
import type { Workload } from '../workload.ts';
import type { ArchiveRun } from './archive-run.ts';

/** The timeout for the standby to catch up, and for orphan objects to be deleted after their grace period. */
const TIMEOUT_MS = 30_000;

/** Disables faults, then asserts that the archive and the standby catch up and that orphan objects are deleted. */
export async function assertConvergence(run: ArchiveRun): Promise<void> {
  const { simulation, bucket, audit } = run;
  const { clock, objectStore } = simulation;
  const { clients, lastState } = run.workload as Workload;
  bucket.faultProbability = 0;
  objectStore.endOutage();
  run.standby?.machine.objectStore.endOutage();
  const reply = await simulation.waitForArchive();
  if (reply !== 1) throw new Violation(`with a healthy object store, MR.WAITARCHIVE returned ${JSON.stringify(reply)}`);
  clients.recordArchivedState(lastState);
  await assertStandbyCatchesUp(run);
  await clock.advanceTime(Math.max(0, bucket.lastArrivalAtMs - clock.elapsedMs()));
  await assertOrphansDeleted(run, () => audit.listKnownOrphans(objectStore, run.startedAtMs));
  // Restart the daemon, because it finds the remaining orphans only when it lists the bucket after a start.
  await run.stop();
  await run.crash(false);
  await run.recover(false);
  await assertOrphansDeleted(run, () => audit.orphanObjects);
}

async function assertStandbyCatchesUp(run: ArchiveRun): Promise<void> {
  const { standby } = run;
  if (standby?.state !== 'up') return;
  const { clock, archive } = standby.machine;
  const { logEnd } = run.audit;
  const isCaughtUp = (): boolean =>
    standby.machine.storage.log.writer.readableBytes >= logEnd && archive.getStatus().lagMs === 0;
  const formatViolation = () => `the standby did not catch up: ${archive.getStatus().error}`;
  await assertWithin(run, TIMEOUT_MS, isCaughtUp, formatViolation);
  standby.requireArchivedState();
  await clock.runUntilSettled((await standby.readState()).verified);
  run.checkFailuresAndLogs(standby.machine);
  standby.kill();
}

function assertOrphansDeleted(run: ArchiveRun, listOrphans: () => string[]): Promise<void> {
  const timeoutMs = run.simulation.limits.archiveGraceMs + TIMEOUT_MS;
  const formatViolation = () => `orphan object ${listOrphans()[0]} was not deleted`;
  return assertWithin(run, timeoutMs, () => listOrphans().length === 0, formatViolation);
}

async function assertWithin(
  run: ArchiveRun,
  timeoutMs: number,
  isDone: () => boolean,
  formatViolation: () => string,
): Promise<void> {
  for (let waitedMs = 0; !isDone() && !run.isDown; waitedMs += 100) {
    if (waitedMs > timeoutMs) run.reportViolation(formatViolation());
    await run.waitIdle(100);
  }
  run.assertNoViolation();
}
