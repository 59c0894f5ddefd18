// Injects object faults that the writer can repair, and asserts that the writer repairs them.
import { parseObjectName } from '../../../archive/parts.ts';
import { isError } from '../../../client/decoder.ts';
import { Violation } from '../durability.ts';
import type { ArchiveRun } from './archive-run.ts';
import { injectObjectFault, isDocument, isRepairable, OBJECT_FAULTS, revertObjectFaults } from './object-faults.ts';

const RETRY_DELAY_MS = 30_000;

/** The writer must repair each faulted object before it evicts the local copy or MR.WAITARCHIVE returns 1. */
export async function repairObjectFaults(run: ArchiveRun): Promise<void> {
  const { random, bucket, simulation: writer } = run;
  if (run.standby?.state === 'starting') return;
  run.standby?.kill();
  run.areObjectsFaulted = true;
  await (random.isOneIn(3) ? injectDocumentFaults(run) : injectPartFaults(run));
  await assertArchived(run);
  run.audit.checkNothingMissing();
  revertObjectFaults(bucket);
  run.checkFailuresAndLogs(writer);
  run.areObjectsFaulted = false;
}

async function injectPartFaults(run: ArchiveRun): Promise<void> {
  const shouldRestart = run.isDown || run.random.isOneIn(2);
  if (shouldRestart) await run.terminateDaemon();
  injectObjectFaults(run, (name) => !isDocument(name), !shouldRestart);
  if (shouldRestart) await run.recover(false);
  await run.runWorkload(run.random.nextInt(100), true);
}

/**
 * Loses or corrupts the manifest and catalog objects. Request faults are disabled meanwhile, because the daemon can
 * rebuild a manifest only while the newest object's segment is local.
 */
async function injectDocumentFaults(run: ArchiveRun): Promise<void> {
  const { bucket, simulation: writer } = run;
  const { faultProbability } = bucket;
  const shouldRestart = run.random.isOneIn(2);
  bucket.faultProbability = 0;
  writer.objectStore.endOutage();
  await assertArchived(run);
  if (shouldRestart) await run.stop().then(() => run.crash(false));
  injectObjectFaults(run, isDocument, !shouldRestart);
  if (shouldRestart) await run.recover(false);
  await assertArchived(run);
  bucket.faultProbability = faultProbability;
}

async function assertArchived(run: ArchiveRun): Promise<void> {
  const { simulation: writer } = run;
  // Restart the writer first, because a disk fault would stop it before MR.WAITARCHIVE returns.
  if (run.isDown || writer.disk.failNextSync || run.hasDiskFaulted) {
    await run.terminateDaemon();
    await run.recover(false);
  }
  let reply = await writer.waitForArchive();
  if (isError(reply)) reply = await run.waitIdle(RETRY_DELAY_MS).then(() => writer.waitForArchive());
  if (reply !== 1) throw new Violation(`with repairable objects, MR.WAITARCHIVE returned ${JSON.stringify(reply)}`);
}

function injectObjectFaults(run: ArchiveRun, isCandidate: (name: string) => boolean, isRunning: boolean): void {
  const { random, bucket, simulation: writer } = run;
  for (const name of run.audit.requiredObjects.filter((name) => isCandidate(name) && random.isOneIn(2))) {
    // Without a local copy, only a bit flip is recoverable.
    const fault = isRepairable(name, writer, isRunning) ? random.pickOne(OBJECT_FAULTS) : undefined;
    const isEvicted = !writer.listFileNames('').some((file) => name.startsWith(file));
    if ((!fault && !isEvicted) || !run.fileFaults.claimFault(parseObjectName(name)?.file ?? name)) continue;
    run.traceEvent(`    object store: ${name} is ${fault ?? 'bit-flipped'}`);
    run.countEvent(fault ? `objects ${fault}` : 'evicted objects bit-flipped');
    injectObjectFault(bucket, name, fault ?? 'bit-flipped', random);
  }
}
