// Replaces a lost or partitioned writer with a promoted standby or a restored data directory.
import { setImmediate as flushMicrotasks } from 'node:timers/promises';
import { ObjectStoreError } from '../../../archive/object-store.ts';
import { isError } from '../../../client/decoder.ts';
import type { ArchiveRun } from './archive-run.ts';
import { FAILURE_WINDOW_MS } from './failed-reads.ts';
import type { Machine } from './machine.ts';
import { assertFenced, tryRestartWriter } from './old-writer.ts';
import { OBJECT_STORE_ERROR } from './simulated-object-store.ts';
import type { Standby } from './standby.ts';

export async function failOver(run: ArchiveRun): Promise<void> {
  const { random, standby, simulation: oldWriter } = run;
  const isPartitioned = random.isOneIn(2) && !run.isDown && !oldWriter.disk.failNextSync;
  if (isPartitioned) await isolateWriter(run);
  else await run.terminateDaemon();
  run.recordEvent(isPartitioned ? 'partitioned writers replaced' : 'machines lost');
  run.outage.hasLostMachine = true;
  if (standby && !random.isOneIn(3)) await promoteStandby(run, standby);
  else while (!(await tryRestoreDirectory(run))) run.recordEvent('restores retried');
  await run.verifyAndResume();
  if (isPartitioned || (random.isOneIn(2) && (await tryRestartWriter(oldWriter)))) await assertFenced(oldWriter);
  run.checkFailuresAndLogs(oldWriter);
  oldWriter.kill();
}

/** Disconnects the clients and partitions the running writer from the object store for a random duration. */
async function isolateWriter(run: ArchiveRun): Promise<void> {
  const { objectStore, disk } = run.simulation;
  run.isStopping = true;
  run.workload?.clients.disconnectAll();
  await flushMicrotasks();
  run.isStopping = false;
  run.assertNoViolation();
  disk.capacityBytes = Number.MAX_SAFE_INTEGER;
  objectStore.startOutage(run.random.pickOne([0, 300, 3000, Infinity]), 'hang');
}

function switchToMachine(run: ArchiveRun, machine: Machine): void {
  run.simulation.disk.onCall = () => undefined;
  run.simulation = machine;
  machine.disk.onCall = (call) => run.traceDiskCall(call);
}

async function promoteStandby(run: ArchiveRun, standby: Standby): Promise<void> {
  const { random } = run;
  const { machine } = standby;
  const { clock, disk, objectStore } = machine;
  await clock.stepUntil(() => standby.state !== 'starting');
  run.standby = undefined;
  switchToMachine(run, machine);
  run.startedAtMs = clock.elapsedMs();
  for (let isUp = standby.state === 'up'; ;) {
    isUp ||= await run.tryToStart(random.isOneIn(4));
    objectStore.skipsReadFaults = !run.canFailReads;
    if (isUp && !run.isDown && random.isOneIn(3)) disk.remainingCalls = random.nextInt(60);
    const reply = isUp && (await clock.runUntilSettled(machine.connect().send('MR.PROMOTE'), () => run.isDown));
    if (reply === 'OK' && !run.isDown) break;
    if (reply && !run.isDown && !run.hasDiskFaulted && !(isError(reply) && OBJECT_STORE_ERROR.test(reply.error)))
      run.reportViolation(`MR.PROMOTE returned ${JSON.stringify(reply)}`);
    if (reply && !run.isDown) {
      await run.waitIdle(500);
    } else {
      run.recordEvent('crashes during a promotion');
      await run.crash(random.isOneIn(2));
      isUp = false;
    }
  }
  run.recordEvent('promotions');
  await clearFaults(run);
}

/** Returns false if the restore must be retried in a new directory. */
async function tryRestoreDirectory(run: ArchiveRun): Promise<boolean> {
  const { random } = run;
  const machine = run.createMachine();
  const { clock, disk } = machine;
  switchToMachine(run, machine);
  run.manifestCountAtRestore = run.audit.manifestWriters.length;
  run.isSuperseded = false;
  if (random.isOneIn(4)) disk.remainingCalls = random.nextInt(80);
  const restoring = machine
    .restore()
    .catch((error) => (error instanceof ObjectStoreError ? false : run.recordFailure(error)));
  const isRestored = Boolean(await clock.runUntilSettled(restoring, () => run.isDown));
  await run.crash(random.isOneIn(2));
  if (!isRestored) return false;
  while (!(await run.tryToStart(random.isOneIn(3)))) {
    await run.crash(random.isOneIn(2));
    if (run.isSuperseded) return false;
  }
  await clearFaults(run);
  const reply = await machine.waitForArchive();
  if (reply !== 1 && !run.isBehindArchive)
    run.reportViolation(`after a restore, MR.WAITARCHIVE returned ${JSON.stringify(reply)}`);
  if (reply === 1) run.recordEvent('restores');
  else await run.crash(false);
  run.manifestCountAtRestore = undefined;
  return reply === 1;
}

/** Disables faults, and waits until the daemon's cached read error has expired. */
async function clearFaults(run: ArchiveRun): Promise<void> {
  const { disk, objectStore, clock } = run.simulation;
  disk.remainingCalls = Infinity;
  disk.failNextSync = false;
  objectStore.skipsReadFaults = true;
  await clock.advanceTime(Math.max(0, objectStore.readFailsAtMs + FAILURE_WINDOW_MS - clock.elapsedMs()));
}
