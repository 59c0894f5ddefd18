// The run of one seed. Each round recovers, verifies durability, executes a workload with faults, and crashes.
import { setImmediate as flushMicrotasks } from 'node:timers/promises';
import { sleep } from '../../base/clock.ts';
import { getErrorMessage, isSystemError } from '../../base/errors.ts';
import { DEFAULT_LIMITS, KIB, type Limits } from '../../base/limits.ts';
import { createSeededRandom, type SeededRandom } from '../../base/random.ts';
import type { Reply } from '../../client/decoder.ts';
import type { FsyncPolicy } from '../../log/options.ts';
import { BrokerWorkload } from './broker/broker-workload.ts';
import { CompactionProbe } from './compaction-probe.ts';
import { Outage, Violation } from './durability.ts';
import { FileFaults } from './file-faults.ts';
import { assertIdleConvergence } from './idle-convergence.ts';
import { KeyWorkload } from './key-workload.ts';
import { PAYLOAD_BASES } from './model.ts';
import { HOUR_MS } from './operations.ts';
import { type LogLine, Simulation, type SimulationOptions } from './simulation.ts';
import type { Workload, WorkloadContext, WorkloadFactory } from './workload.ts';

const ROUNDS = 4;
/** Long enough for the daemon to detect low traffic and run several steps of the compaction job. */
const COMPACTION_TIMEOUT_MS = 1300;
/** The approximate number of clock steps from the end of encoding until compaction deletes its source segments. */
const COMPACTION_STEPS = 30;
const CLOCK_JUMPS_MS = [-3 * HOUR_MS, -HOUR_MS, -2000, 2000, HOUR_MS, 3 * HOUR_MS];
/**
 * The minimum time between clock jumps. The daemon compares its clocks every 100 ms, and would detect two jumps in one
 * interval as their sum.
 */
const MIN_JUMP_INTERVAL_MS = 200;
const SEEDS_PER_BROKER_SEED = 3;
/** Matches the logged errors that a failed sync or a full disk causes. */
const DISK_ERROR = /^(EIO|ENOSPC|EDQUOT|the disk is full)\b/;

/** Test hooks for injecting a bug into the daemon. */
export interface FaultInjector<Daemon extends Simulation = Simulation> {
  beforeFirstStart?(simulation: Daemon): void;
  afterEachStart?(simulation: Daemon): void;
}

export type EventCounts = Map<string, number>;

export function incrementCount(counts: EventCounts, label: string): void {
  counts.set(label, (counts.get(label) ?? 0) + 1);
}

export function generateOptions(seed: number, random: SeededRandom, policy?: FsyncPolicy): SimulationOptions {
  const randomPolicy = random.pickOne<FsyncPolicy>(['always', 'always', 'always', 'everysec', 'no']);
  const limits = {
    // The minimum is 10 KB, because with 8 KB segments the header page alone would trigger the next snapshot.
    segmentBytes: random.pickOne([10, 16, 32, 64]) * KIB,
    compactionDelayMs: random.pickOne([0, 0, 30, 300, 2000]),
    cacheBytes: random.pickOne([16, 16, 256]) * KIB,
    // A threshold of 0 moves all I/O to the thread pool, where a write and a sync can overlap.
    inlineIoThresholdMs: random.pickOne([0, 0, 1]),
    largeBatchBytes: random.pickOne([200, 1600, 128 * KIB]),
    inlineReadPages: random.pickOne([0, 2, 512]),
    workPerSlice: random.pickOne([10, 100, 2000]),
    replyChunkBytes: random.pickOne([KIB, 16 * KIB]),
  };
  return { seed, policy: policy ?? randomPolicy, limits };
}

export class SimulationRun<Daemon extends Simulation = Simulation> implements WorkloadContext {
  simulation: Daemon;
  readonly random: SeededRandom;
  readonly trace: string[] = [];
  readonly counts: EventCounts = new Map();
  maxNowMs = 0;
  /** Limits every payload to a few bytes. */
  usesSmallPayloads = false;
  workloadFactory: WorkloadFactory = KeyWorkload;
  /** Undefined until the first successful start. */
  workload?: Workload;
  isStopping = false;
  outage = new Outage();
  protected readonly faultInjector: FaultInjector<Daemon>;
  readonly fileFaults: FileFaults;
  private readonly compaction = new CompactionProbe(this);
  private lastJumpAtMs = -Infinity;
  private lastNumber = 0;
  private violation?: string;
  hasDiskFaulted = false;

  static fromSeed(seed: number, policy?: FsyncPolicy, faultInjector?: FaultInjector): SimulationRun {
    const random = createSeededRandom(~seed);
    const simulation = new Simulation(generateOptions(seed, random, policy));
    return new SimulationRun(simulation, random, faultInjector).randomizeSettings(seed);
  }

  constructor(simulation: Daemon, random: SeededRandom, faultInjector: FaultInjector<Daemon> = {}) {
    this.simulation = simulation;
    this.random = random;
    this.faultInjector = faultInjector;
    this.fileFaults = new FileFaults(random, (label, detail) => this.recordEvent(label, detail));
    simulation.disk.onCall = (call) => this.traceDiskCall(call);
    faultInjector.beforeFirstStart?.(simulation);
  }

  get canFailReads(): boolean {
    return false;
  }

  get isCompacting(): boolean {
    return this.compaction.isEncoding;
  }

  get isDown(): boolean {
    const { disk, failures } = this.simulation;
    return this.isStopping || disk.isHalted || failures.length > 0 || this.violation !== undefined;
  }

  isExpectedFailure(_reply: Reply, _sinceMs: number): boolean {
    return false;
  }

  allocateNumber(): number {
    return this.usesSmallPayloads ? --this.lastNumber : ++this.lastNumber;
  }

  traceEvent(event: string): void {
    this.trace.push(`${this.simulation.clock.elapsedMs().toFixed(1).padStart(9)} ${event}`);
  }

  countEvent(label: string): void {
    incrementCount(this.counts, label);
  }

  reportViolation(reason: string): void {
    this.violation ??= reason;
  }

  /** Throws a Violation if a check fails, and rethrows the daemon's exceptions. */
  async runRounds(): Promise<void> {
    const { random, fileFaults, simulation } = this;
    for (let round = 0; round < ROUNDS; round++) {
      await this.recover(true);
      if (random.isOneIn(4)) fileFaults.flipBit(simulation.disk);
      await this.runWorkload(15 + random.nextInt(90), true);
      await this.terminateDaemon();
      if (random.isOneIn(2)) fileFaults.flipBit(simulation.disk);
      if (random.isOneIn(2)) fileFaults.destroyPage(simulation.disk);
    }
    await this.recover(false);
    await assertIdleConvergence(this);
    await this.crash(random.isOneIn(2));
    await this.recover(false);
    simulation.kill();
  }

  async runWorkload(steps: number, hasFaults: boolean): Promise<void> {
    const { clock } = this.simulation;
    const { random } = this;
    const maxTicks = random.pickOne([1, 3, 10]);
    for (let step = 0; step < steps && !this.isDown; step++) {
      if (hasFaults) await this.injectFault();
      this.maxNowMs = Math.max(this.maxNowMs, clock.nowMs());
      await this.workload?.runStep();
      for (let ticks = random.nextInt(maxTicks + 1); ticks > 0 && !this.isDown; ticks--) await clock.step();
      if (hasFaults && random.isOneIn(50)) await this.waitIdle(random.nextInt(2500));
      else if (hasFaults && random.isOneIn(20)) await this.raceCompaction();
    }
  }

  async waitIdle(durationMs: number): Promise<void> {
    const { clock } = this.simulation;
    await clock.runUntilSettled(sleep(clock, durationMs), () => this.isDown);
  }

  /** Idles until compaction is encoding a segment, or for `COMPACTION_TIMEOUT_MS`. */
  private async waitForCompaction(): Promise<void> {
    const { clock } = this.simulation;
    await clock.runUntilSettled(sleep(clock, COMPACTION_TIMEOUT_MS), () => this.isDown || this.isCompacting);
  }

  /** Makes the next commands, and sometimes a disk fault, coincide with a compaction. */
  private async raceCompaction(): Promise<void> {
    await this.waitForCompaction();
    if (!this.isCompacting) return;
    this.recordEvent('compactions raced');
    if (this.random.isOneIn(10)) this.fillDisk();
    if (this.random.isOneIn(20))
      this.simulation.clock.setTimeout(this.pickCompactionOffsetMs(), () => this.failNextSync());
  }

  /** Returns a delay after which a compaction that is encoding now is at a random step. */
  private pickCompactionOffsetMs(): number {
    return this.random.nextInt(this.compaction.maxEncodeSteps + COMPACTION_STEPS) * this.simulation.clock.stepMs;
  }

  async stop(): Promise<void> {
    const { simulation } = this;
    if (this.isDown) return;
    this.recordEvent('clean stops');
    this.isStopping = true;
    this.workload?.clients.disconnectAll();
    const closing = this.catchFailure(simulation.close());
    const shouldAbort = (): boolean => simulation.disk.isHalted || simulation.failures.length > 0;
    this.outage.isCleanStop = (await simulation.clock.runUntilSettled(closing, shouldAbort)) === true;
  }

  async crash(losesPower: boolean): Promise<void> {
    const { simulation } = this;
    // Run pending promise callbacks now, so that none runs after the crash.
    await flushMicrotasks();
    this.assertNoViolation();
    this.recordEvent(losesPower ? 'power failures' : 'kills');
    if (losesPower) simulation.cutPower();
    else simulation.kill();
    simulation.failures.length = 0;
    this.isStopping = false;
    this.outage.hasLostPower ||= losesPower;
    this.outage.beganAtMs ||= simulation.clock.elapsedMs();
  }

  /** Retries the daemon's start until it succeeds, then verifies the recovered state. */
  async recover(hasFaults: boolean): Promise<void> {
    const { random } = this;
    const { disk } = this.simulation;
    if (hasFaults && random.isOneIn(6)) this.jumpClock();
    while (!(await this.tryToStart(hasFaults && random.isOneIn(3)))) {
      this.recordEvent('crashes during recovery');
      await this.crash(random.isOneIn(2));
    }
    disk.remainingCalls = Infinity;
    disk.failNextSync = false;
    disk.capacityBytes = Number.MAX_SAFE_INTEGER;
    await this.verifyAndResume();
  }

  /** Returns false if an injected fault aborted the start. */
  async tryToStart(isFaulty: boolean): Promise<boolean> {
    const { simulation, random } = this;
    const { disk, clock } = simulation;
    this.traceEvent('starting');
    if (isFaulty && random.isOneIn(4)) this.failNextSync();
    else if (isFaulty) disk.remainingCalls = random.nextInt(45);
    this.compaction.installEncoder(simulation);
    const starting = this.catchFailure(simulation.boot());
    if (!(await clock.runUntilSettled(starting, () => this.isDown)) || this.isDown) {
      // Simulates an operator who frees disk space.
      if (simulation.failures.length > 0) disk.capacityBytes = Number.MAX_SAFE_INTEGER;
      return false;
    }
    this.faultInjector.afterEachStart?.(simulation);
    this.countStorageEvents();
    return true;
  }

  protected randomizeSettings(seed: number): this {
    const { clock, disk, policy, limits } = this.simulation;
    if (seed % SEEDS_PER_BROKER_SEED === 0) this.workloadFactory = BrokerWorkload;
    clock.stepMs = this.random.pickOne([0.2, 1, 5]);
    clock.idleFraction = this.random.pickOne([0, 1, 1]);
    this.compaction.maxEncodeSteps = this.random.pickOne([0, 10, 60]);
    this.lastNumber = this.random.pickOne(Object.values(PAYLOAD_BASES));
    disk.shortWriteProbability = this.random.pickOne([0, 0.1, 0.4]);
    disk.cacheMissProbability = this.random.pickOne([0, 0.3, 1]);
    const changed = Object.entries(limits).filter(([name, value]) => value !== DEFAULT_LIMITS[name as keyof Limits]);
    this.traceEvent(`${policy}, ${JSON.stringify(Object.fromEntries(changed))}`);
    return this;
  }

  traceDiskCall(call: string): void {
    this.traceEvent(`    disk: ${call}`);
    this.compaction.recordDiskCall(call);
    if (this.simulation.disk.failNextSync && call.startsWith('sync')) this.recordEvent('failing syncs');
  }

  async terminateDaemon(): Promise<void> {
    const stopMode = this.random.pickOne(['power', 'power', 'power', 'kill', 'stop']);
    if (this.random.isOneIn(2)) await this.waitForCompaction();
    if (this.isCompacting) {
      this.recordEvent('exits during a compaction');
      await this.waitIdle(this.random.isOneIn(2) ? 0 : this.pickCompactionOffsetMs());
    }
    if (stopMode === 'stop') await this.stop();
    else await this.runUntilHalted();
    await this.crash(stopMode === 'power' || (stopMode === 'stop' && this.random.isOneIn(2)));
  }

  async verifyAndResume(): Promise<void> {
    const { simulation, workload } = this;
    this.assertNoViolation();
    this.workload = await (workload ? workload.resume(this.outage) : this.workloadFactory.create(this));
    this.assertNoViolation();
    this.recordEvent('recoveries verified');
    // WAITAOF makes the effects of background tasks since the start durable.
    await simulation.call('WAITAOF', 1, 0, 0);
    this.outage = new Outage();
  }

  private async runUntilHalted(): Promise<void> {
    this.simulation.disk.remainingCalls = this.random.nextInt(40);
    await this.runWorkload(this.random.nextInt(10), false);
    await this.waitIdle(this.random.pickOne([0, 50, 1500]));
  }

  protected async injectFault(): Promise<void> {
    const { disk, clock } = this.simulation;
    const { random } = this;
    if (random.isOneIn(400)) this.failNextSync();
    if (random.isOneIn(250)) this.fillDisk();
    else if (random.isOneIn(60)) disk.capacityBytes = Number.MAX_SAFE_INTEGER;
    if (random.isOneIn(60)) this.fileFaults.destroyPage(disk);
    if (!random.isOneIn(30) || clock.elapsedMs() < this.lastJumpAtMs + MIN_JUMP_INTERVAL_MS) return;
    this.lastJumpAtMs = clock.elapsedMs();
    const jumpMs = this.jumpClock();
    await this.workload?.onClockJump(jumpMs);
  }

  private fillDisk(): void {
    const { disk } = this.simulation;
    this.recordEvent('full disks');
    this.hasDiskFaulted = true;
    disk.capacityBytes = disk.usedBytes + this.random.nextInt(40 * KIB);
  }

  private failNextSync(): void {
    this.hasDiskFaulted = this.simulation.disk.failNextSync = true;
  }

  private jumpClock(): number {
    const { clock } = this.simulation;
    const jumpMs = this.random.pickOne(CLOCK_JUMPS_MS);
    this.maxNowMs = Math.max(this.maxNowMs, clock.nowMs() + Math.max(0, jumpMs));
    clock.wallOffsetMs += jumpMs;
    this.recordEvent('clock jumps', ` by ${jumpMs} ms`);
    return jumpMs;
  }

  /** Resolves to false if `operation` rejects. */
  private catchFailure(operation: Promise<void>): Promise<boolean> {
    return operation.then(() => true, this.recordFailure.bind(this));
  }

  recordFailure(error: unknown): false {
    this.simulation.failures.push(error);
    return false;
  }

  assertNoViolation(): void {
    this.checkFailuresAndLogs(this.simulation);
    if (this.violation !== undefined) throw new Violation(this.violation);
  }

  protected isExpectedLogLine({ message, fields }: LogLine): boolean {
    return this.hasDiskFaulted && DISK_ERROR.test(String(fields.cause ?? message));
  }

  /** Reports a violation for each of `failures` and `logLines` that is not caused by an injected fault. */
  checkFailuresAndLogs({ failures, logLines, disk }: Simulation): void {
    for (const error of failures) {
      if (!isSystemError(error) || !(this.hasDiskFaulted || disk.isHalted))
        this.reportViolation(`the daemon failed: ${getErrorMessage(error)}`);
    }
    for (const line of logLines.splice(0)) {
      const { level, message, fields } = line;
      if (level !== 'debug') this.traceEvent(`logged: ${message} ${JSON.stringify(fields)}`);
      else if (message === 'wrote a snapshot') this.countEvent('snapshots');
      else if (message.startsWith('loaded a snapshot')) this.countEvent('log gaps skipped by a standby');
      if (message === 'corrected a flipped bit') this.countEvent('bits corrected');
      if (message === 'rebuilt a page from parity') this.countEvent('pages rebuilt');
      if (level === 'error' && !this.isExpectedLogLine(line) && !disk.isHalted)
        this.reportViolation(`the daemon logged: ${message} ${JSON.stringify(fields)}`);
    }
  }

  private countStorageEvents(): void {
    const { store, log, reclaimer } = this.simulation.storage;
    store.subscribe({ onEffect: ({ kind }) => this.countEvent(`effect ${kind}`) });
    store.subscribe({ onEffect: (effect) => this.compaction.recordEffect(effect, log.segments) });
    let { freedBytes } = reclaimer;
    reclaimer.subscribe(() => {
      if (reclaimer.freedBytes > freedBytes) this.countEvent('segments reclaimed');
      freedBytes = reclaimer.freedBytes;
    });
  }

  recordEvent(label: string, detail = ''): void {
    this.traceEvent(`== ${label}${detail}`);
    this.countEvent(label);
  }
}
