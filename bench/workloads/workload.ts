import type { ControlClient } from '../control-client.ts';
import type { Endpoint } from '../load-connection.ts';
import type { Program } from '../servers.ts';
import type { Timing } from '../timing.ts';
import type { Conditions } from './conditions.ts';

/** One run of a workload on one server. */
export interface BenchmarkRun {
  /** The endpoint of the timed connections. */
  readonly endpoint: Endpoint;
  /** The client for setup and verification. */
  readonly client: ControlClient;
  readonly seconds: number;
}

export interface Outcome extends Timing {
  /** The number of completed entries. */
  readonly entries: number;
}

/** Prepares and measures a server. Throws if its state does not match its replies. */
export type BenchmarkFunction = (benchmarkRun: BenchmarkRun) => Promise<Outcome>;

/** A server without storage, which measures the protocol overhead. */
export interface Baseline {
  readonly program: Program;
  run(endpoint: Endpoint, seconds: number): Promise<Outcome>;
}

export interface Workload extends Conditions {
  readonly name: string;
  readonly run: BenchmarkFunction;
  /** Replaces `run` on the peers, which then ignore `createAccess`. */
  readonly runOnPeers?: BenchmarkFunction;
  /** If set, the server under test is compared with this baseline instead of the peers. */
  readonly baseline?: Baseline;
  /** The target ratio: 1 by default, or null for no target. */
  readonly target?: number | null;
  /** The rate is fixed, so servers are compared by median latency. */
  readonly isPaced?: boolean;
}
