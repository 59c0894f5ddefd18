import type { Round } from '../round.ts';

export const FAULT_NAMES = ['kill', 'power', 'bitflip', 'full'] as const;
export type FaultName = (typeof FAULT_NAMES)[number];

export interface Outcome {
  /** A key of `outcomes` in the JSON report. */
  readonly name: string;
  /** True if the fault did not affect the server. */
  readonly isMiss?: boolean;
}

export interface Fault {
  /** The server's data directory. */
  readonly dir: string;
  prepare?(): Promise<void>;
  /** Injects the fault under load, and ends with `round.recoverServer()`. */
  inject(round: Round): Promise<Outcome>;
  /** Undoes a complete or partial `prepare`, after the server has exited. */
  release?(): Promise<void>;
}
