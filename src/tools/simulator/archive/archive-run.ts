// A simulation run that archives to a faulty object store. Each round ends with a restart or a failover.
import { ObjectStoreError } from '../../../archive/object-store.ts';
import { NotOwnerError } from '../../../archive/ownership.ts';
import { KIB } from '../../../base/limits.ts';
import { createSeededRandom, type SeededRandom } from '../../../base/random.ts';
import type { Reply } from '../../../client/decoder.ts';
import type { FsyncPolicy } from '../../../log/options.ts';
import { NO_STATE } from '../clients.ts';
import { KeyWorkload } from '../key-workload.ts';
import { type FaultInjector, generateOptions, SimulationRun } from '../run.ts';
import type { LogLine } from '../simulation.ts';
import type { Workload } from '../workload.ts';
import { Bucket } from './bucket.ts';
import { BucketAudit } from './bucket-audit.ts';
import { assertConvergence } from './convergence.ts';
import { isFailedRead } from './failed-reads.ts';
import { failOver } from './failover.ts';
import { Machine } from './machine.ts';
import { repairObjectFaults } from './object-repair.ts';
import { OBJECT_STORE_ERROR } from './simulated-object-store.ts';
import { Standby } from './standby.ts';

const ROUNDS = 5;
/**
 * A log message that is expected during object faults, because the daemon reports a reclaimed segment as lost until the
 * first usage scan after a start.
 */
const DATA_LOSS_MESSAGE = 'data is lost';
/** Matches the errors that are logged after a disk fault has truncated a local file. */
const LOCAL_READ_ERROR = /^could not (upload|verify)/;

export class ArchiveRun extends SimulationRun<Machine> {
  readonly bucket: Bucket;
  readonly audit: BucketAudit;
  standby?: Standby;
  startedAtMs = 0;
  /** The manifest count when the restore began. Undefined once the restored daemon owns the archive. */
  manifestCountAtRestore?: number;
  isSuperseded = false;
  areObjectsFaulted = false;

  static override fromSeed(seed: number, policy?: FsyncPolicy, faultInjector?: FaultInjector<Machine>): ArchiveRun {
    const random = createSeededRandom(~seed);
    const options = generateOptions(seed, random, policy);
    const limits = {
      ...options.limits,
      // A smaller segment is mostly header, so compaction would copy segments endlessly.
      segmentBytes: 24 * KIB,
      archivePartBytes: random.pickOne([4, 16, 64]) * KIB,
      archiveManifestFiles: random.pickOne([1, 4, 128]),
      archiveGraceMs: random.pickOne([500, 3000]),
      localMaxBytes: random.pickOne([Infinity, 192 * KIB, 272 * KIB]),
    };
    const bucket = new Bucket(undefined, createSeededRandom(random.nextInt(2 ** 30)));
    bucket.latencyMs = random.pickOne([1, 10, 40]);
    bucket.faultProbability = random.pickOne([0, 0.02, 0.1]);
    return new ArchiveRun(new Machine(bucket, { ...options, limits }), random, faultInjector).randomizeSettings(seed);
  }

  constructor(machine: Machine, random: SeededRandom, faultInjector?: FaultInjector<Machine>) {
    super(machine, random, faultInjector);
    this.bucket = machine.bucket;
    this.audit = new BucketAudit(this.bucket, machine.limits.archiveGraceMs, (reason) => this.reportViolation(reason));
    this.bucket.onRequest = (request, fault) => {
      this.traceEvent(`    object store: ${request}${fault === 'none' ? '' : ` (fault: ${fault})`}`);
      this.countEvent(`object store requests with fault: ${fault}`);
    };
  }

  /** False for the broker workload, whose audit needs every reply. */
  override get canFailReads(): boolean {
    return this.workloadFactory === KeyWorkload;
  }

  override isExpectedFailure(reply: Reply, sinceMs: number): boolean {
    const isExpected = isFailedRead(reply, sinceMs, this.simulation.objectStore.readFailsAtMs);
    if (isExpected) this.countEvent('reads failed by object store faults');
    return isExpected;
  }

  override async runRounds(): Promise<void> {
    const { random } = this;
    await this.recover(true);
    for (let round = 0; round < ROUNDS; round++) {
      await this.runWorkload(20 + random.nextInt(130), true);
      if (random.isOneIn(3) && this.audit.logEnd > 0) await repairObjectFaults(this);
      if (random.isOneIn(2) && this.workload?.clients.archivedState !== NO_STATE) {
        await failOver(this);
      } else {
        await this.terminateDaemon();
        await this.recover(true);
      }
    }
    await assertConvergence(this);
    this.standby?.kill();
    this.simulation.kill();
  }

  override async tryToStart(isFaulty: boolean): Promise<boolean> {
    const { objectStore, clock } = this.simulation;
    this.startedAtMs = clock.elapsedMs();
    objectStore.skipsReadFaults = !this.canFailReads;
    const hasStarted = await super.tryToStart(isFaulty);
    objectStore.skipsReadFaults = true;
    return hasStarted;
  }

  override async verifyAndResume(): Promise<void> {
    await super.verifyAndResume();
    this.simulation.objectStore.skipsReadFaults = !this.canFailReads;
  }

  override recordFailure(error: unknown): false {
    const machine = this.simulation;
    // A new or newly promoted directory has no snapshot, so the daemon cannot start without the object store.
    if (error instanceof ObjectStoreError && machine.listFileNames('.snapshot').length === 0)
      machine.objectStore.endOutage();
    else if (error instanceof NotOwnerError && this.isBehindArchive) this.isSuperseded = true;
    else super.recordFailure(error);
    return false;
  }

  protected override isExpectedLogLine(line: LogLine): boolean {
    const { message, fields } = line;
    if (OBJECT_STORE_ERROR.test(String(fields.cause))) return true;
    if (message.startsWith('fenced:')) return true;
    if (this.areObjectsFaulted && message === DATA_LOSS_MESSAGE) return true;
    return (this.hasDiskFaulted && LOCAL_READ_ERROR.test(message)) || super.isExpectedLogLine(line);
  }

  override assertNoViolation(): void {
    if (this.standby) this.checkFailuresAndLogs(this.standby.machine);
    super.assertNoViolation();
  }

  override traceDiskCall(call: string): void {
    const { disk, limits } = this.simulation;
    super.traceDiskCall(call);
    const [operation, file] = call.split(' ');
    if (operation === 'remove' && this.simulation.storage?.log.segments.disk.isRemote?.(file)) {
      this.countEvent('segments evicted');
      this.audit.checkEviction(file);
    }
    if (disk.usedBytes > limits.localMaxBytes)
      this.reportViolation(`the directory has ${disk.usedBytes} bytes, above local-max ${limits.localMaxBytes}`);
  }

  protected override async injectFault(): Promise<void> {
    const { random, standby } = this;
    const { clients, lastState } = this.workload as Workload;
    if (random.isOneIn(25)) clients.requestArchiving(lastState);
    if (random.isOneIn(100)) this.injectStoreOutage(this.simulation, 'writer');
    if (standby && random.isOneIn(100)) this.injectStoreOutage(standby.machine, 'standby');
    if (standby?.state === 'up' && random.isOneIn(12)) await standby.readState();
    if (standby?.state === 'up' && random.isOneIn(300)) standby.kill();
    if (this.audit.logEnd > 0 && random.isOneIn(20) && !this.areObjectsFaulted) this.startStandby();
    // Advance the clock without client commands, so that upload cycles can complete.
    if (random.isOneIn(15)) await this.waitIdle(random.nextInt(400));
    await super.injectFault();
  }

  /** True if another writer has written the manifest since the restore began. */
  get isBehindArchive(): boolean {
    const { manifestWriters } = this.audit;
    return manifestWriters
      .slice(this.manifestCountAtRestore ?? manifestWriters.length)
      .some((writer) => writer !== this.simulation.objectStore);
  }

  private injectStoreOutage({ objectStore }: Machine, role: string): void {
    this.recordEvent(`object store outages on a ${role}`);
    const durationMs = this.random.nextInt(10_000);
    objectStore.startOutage(durationMs, this.random.pickOne(['immediate failure', 'hang', 'delayed apply']));
  }

  createMachine(): Machine {
    const { policy, limits, clock, disk } = this.simulation;
    const machine = new Machine(this.bucket, { seed: this.random.nextInt(2 ** 30), policy, limits });
    machine.clock.stepMs = clock.stepMs;
    machine.disk.shortWriteProbability = disk.shortWriteProbability;
    machine.disk.cacheMissProbability = disk.cacheMissProbability;
    machine.clock.idleFraction = clock.idleFraction;
    this.faultInjector.beforeFirstStart?.(machine);
    return machine;
  }

  private startStandby(): void {
    if (this.audit.isPartial) return;
    this.standby ??= new Standby(this, this.createMachine());
    if (this.standby.state === 'down') this.standby.start();
  }
}
