import type { Seaweed } from '../archive/seaweed.ts';
import type { Program } from '../servers.ts';
import type { Row } from './rows.ts';
import type { ScenarioSession } from './scenario-session.ts';

export interface ScenarioContext {
  /** Multiplies every size and duration. */
  readonly factor: number;
  /** The suite's measurement duration, used by scenarios that do not define their own duration. */
  readonly seconds: number;
  readonly parentDir: string;
  /** The server under test, then its peers. */
  readonly programs: readonly Program[];
  /** Another build of millrace, from `--previous-build`. */
  readonly previousBuild: Program | undefined;
  /** Returns the S3 store, which all scenarios of a suite share because it starts slowly. */
  getObjectStore(): Promise<Seaweed>;
  runOnProgram<T>(program: Program, measure: (session: ScenarioSession) => Promise<T>): Promise<Probed<T>>;
  /** Runs `measure` on a new millrace process, then on a new peer process if there is one. */
  runOnBothServers<T>(measure: (session: ScenarioSession) => Promise<T>): Promise<Pair<Probed<T>>>;
  /**
   * Runs `measure` on a new millrace process. `flags` are appended to its command line, and `env` replaces its
   * environment.
   */
  runOnMillrace<T>(
    measure: (session: ScenarioSession) => Promise<T>,
    flags?: readonly string[],
    env?: NodeJS.ProcessEnv,
  ): Promise<Pair<Probed<T>>>;
}

export interface Pair<T> {
  readonly own: T;
  readonly peer?: T;
}

export type Probed<T> = T & { readonly maxPingMs: number };

export interface Scenario {
  readonly name: string;
  run(context: ScenarioContext): Promise<Row[]>;
}

/** Returns `count` times `factor`, rounded to a positive multiple of `step`. */
export function scaleCount(count: number, factor: number, step = 1): number {
  return Math.max(1, Math.round((count * factor) / step)) * step;
}
