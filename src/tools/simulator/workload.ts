import type { SeededRandom } from '../../base/random.ts';
import type { Reply } from '../../client/decoder.ts';
import type { Clients } from './clients.ts';
import type { Outage } from './durability.ts';
import type { Simulation } from './simulation.ts';

/** The state of a run that persists across restarts. */
export interface WorkloadContext {
  readonly simulation: Simulation;
  readonly random: SeededRandom;
  /** The maximum wall time so far. */
  readonly maxNowMs: number;
  /** True if the daemon has failed or is being stopped, or if a violation was reported. */
  readonly isDown: boolean;
  /** True if entries may exist only in an object store that fails requests. */
  readonly canFailReads: boolean;
  /** True while compaction has copied entries that the index does not yet refer to. */
  readonly isCompacting: boolean;
  /** Whether `reply` is an error caused by a fault injected after `sinceMs`. */
  isExpectedFailure(reply: Reply, sinceMs: number): boolean;
  /** Returns a number that is unique within the run. */
  allocateNumber(): number;
  /** Advances time by `durationMs`, or until the daemon is down. */
  waitIdle(durationMs: number): Promise<void>;
  traceEvent(event: string): void;
  countEvent(label: string): void;
  /** Records a violation, which the run throws at its next check. */
  reportViolation(reason: string): void;
}

/** Generates client commands between two restarts, and verifies the replies. */
export interface Workload {
  readonly clients: Clients;
  readonly lastState: number;
  runStep(): Promise<void>;
  onClockJump(jumpMs: number): Promise<void>;
  /** Verifies the state recovered after `outage`, and returns a workload that continues from it. */
  resume(outage: Outage): Promise<Workload>;
}

export interface WorkloadFactory {
  create(context: WorkloadContext): Promise<Workload>;
}
