import { DEFAULT_LIMITS, KIB, type Limits } from '../../base/limits.ts';
import type { Logger } from '../../base/logger.ts';
import { createSeededRandom, type SeededRandom } from '../../base/random.ts';
import type { Reply } from '../../client/decoder.ts';
import type { Argument } from '../../client/encoder.ts';
import { SimulatedDisk } from '../../disk/simulated-disk.ts';
import type { SimulatedFile } from '../../disk/simulated-file.ts';
import type { Users } from '../../execution/access/users.ts';
import type { Services } from '../../execution/session.ts';
import type { SegmentEncoder } from '../../log/compacted/layout.ts';
import type { FsyncPolicy } from '../../log/options.ts';
import { createServer, type Server, type ServerOptions } from '../../server/create-server.ts';
import type { Storage, StorageOptions } from '../../storage/storage.ts';
import { SimulatedClock } from './clock.ts';
import { SimulatedClient } from './simulated-client.ts';

/** These limits make a short run roll segments, miss the cache and split background work into slices. */
const SMALL_LIMITS: Limits = {
  ...DEFAULT_LIMITS,
  segmentBytes: 32 * KIB,
  compactionDelayMs: 2000,
  preallocatingBatchBytes: 48 * KIB,
  cacheBytes: 16 * KIB,
  openSegments: 2,
  workPerSlice: 100,
};

export interface SimulationOptions {
  readonly seed?: number;
  readonly policy?: FsyncPolicy;
  readonly limits?: Partial<Limits>;
  readonly users?: Users;
  readonly clock?: SimulatedClock;
}

export interface LogLine {
  readonly level: keyof Logger;
  readonly message: string;
  readonly fields: Record<string, unknown>;
}

/** The complete daemon without sockets, on a simulated disk and clock. */
export class Simulation {
  readonly clock: SimulatedClock;
  readonly random: SeededRandom;
  readonly disk: SimulatedDisk;
  readonly logLines: LogLine[] = [];
  /** Errors that would terminate a real daemon process, and replies that are not valid RESP. */
  readonly failures: unknown[] = [];
  policy: FsyncPolicy;
  limits: Limits;
  /** The segment encoder that the next start uses. If undefined, compaction encodes synchronously. */
  encodeSegment: SegmentEncoder | undefined;
  storage!: Storage;
  services!: Services;
  private readonly users: Users | undefined;
  private server!: Server;
  private client: SimulatedClient | undefined;

  static async start(options: SimulationOptions = {}): Promise<Simulation> {
    const simulation = new Simulation(options);
    await simulation.start();
    return simulation;
  }

  constructor({ seed = 1, policy = 'always', limits, users, clock = new SimulatedClock() }: SimulationOptions = {}) {
    this.clock = clock;
    this.random = createSeededRandom(seed);
    this.disk = new SimulatedDisk(this.clock, this.random.next);
    this.policy = policy;
    this.users = users;
    this.limits = { ...SMALL_LIMITS, ...limits };
  }

  get options(): StorageOptions {
    const { clock, limits, policy } = this;
    const createLogMethod = (level: keyof Logger) => (fields: unknown, message?: string) => {
      if (message === undefined) this.logLines.push({ level, message: String(fields), fields: {} });
      else this.logLines.push({ level, message, fields: fields as LogLine['fields'] });
    };
    const [debug, info, warn, error] = (['debug', 'info', 'warn', 'error'] as const).map(createLogMethod);
    const onFailure = (failure: unknown) => this.failures.push(failure);
    return {
      policy,
      limits,
      clock,
      logger: { debug, info, warn, error },
      randomBytes: this.random.nextBytes,
      encodeSegment: this.encodeSegment,
      onFailure,
    };
  }

  /** Starts the daemon. The promise settles only if the caller steps the clock. */
  async boot(): Promise<void> {
    const { disk, users, archiveOptions: archive } = this;
    const settings = Object.assign(new Map<string, string>(), { applyChanges() {} });
    this.server = await createServer({ ...this.options, disk, users, archive, settings, version: '0', shutDown() {} });
    this.storage = this.server.storage;
    this.services = this.server.services;
    this.client = undefined;
  }

  /** Shuts the daemon down cleanly. The promise settles only if the caller steps the clock. */
  close(): Promise<void> {
    return this.server.close();
  }

  start(): Promise<void> {
    return this.clock.runUntilSettled(this.boot());
  }

  async stop(): Promise<void> {
    await this.clock.runUntilSettled(this.close());
    this.kill();
  }

  /** Simulates SIGKILL: timers are cancelled, and written data stays in the page cache. */
  kill(): void {
    this.clock.cancelTasks();
    this.disk.remainingCalls = Infinity;
  }

  cutPower(): void {
    this.kill();
    this.disk.simulatePowerFailure();
  }

  connect(): SimulatedClient {
    return new SimulatedClient(this.server.transport, (error) => this.failures.push(error));
  }

  /** Sends `command` and steps the clock until its reply arrives. */
  async call(...command: Argument[]): Promise<Reply> {
    return (await this.callCommands([command]))[0];
  }

  /** Sends `commands` as one pipeline and steps the clock until all replies arrive. */
  callCommands(commands: readonly Argument[][]): Promise<Reply[]> {
    if (!this.client || this.client.isClosed) this.client = this.connect();
    return this.clock.runUntilSettled(Promise.all(this.client.sendPipeline(commands)));
  }

  async getInfoField(name: string): Promise<string | undefined> {
    return new RegExp(`^${name}:(.*)\r$`, 'm').exec((await this.call('INFO')) as string)?.[1];
  }

  getFile(name: string): SimulatedFile {
    return this.disk.files.get(name) as SimulatedFile;
  }

  /** Returns the sorted file names that end with `suffix`. */
  listFileNames(suffix: string): string[] {
    return [...this.disk.files.keys()].filter((name) => name.endsWith(suffix)).sort();
  }

  protected get archiveOptions(): ServerOptions['archive'] {
    return undefined;
  }
}
