/** The suite registry. A suite's name is its `--suite` value and the base name of its result files. */
import { archiveCost } from './archive/cost.ts';
import { failover } from './archive/failover.ts';
import { replay } from './archive/replay.ts';
import { tiering } from './archive/tiering.ts';
import { waitArchive } from './archive/wait-archive.ts';
import { importScenario } from './broker/import.ts';
import { policyCost } from './broker/policy-cost.ts';
import { redelivery, scheduled } from './broker/timers.ts';
import { HTTP_SCENARIOS, HTTP_WORKLOADS } from './http/suite.ts';
import type { Scenario } from './scale/scenario.ts';
import { SCENARIOS } from './scale/suite.ts';
import { STORAGE_SCENARIOS } from './storage/suite.ts';
import { HEADLINE, MEAN_TARGET } from './workloads/headline.ts';
import { WIDE } from './workloads/wide.ts';
import type { Workload } from './workloads/workload.ts';

export interface RunLength {
  readonly rounds: number;
  readonly seconds: number;
}

export interface Suite {
  readonly name: string;
  readonly title: string;
  /** The workloads, on which the servers are compared in paired rounds. */
  readonly workloads?: readonly Workload[];
  /** The scenarios, each of which runs once and returns its own result rows. */
  readonly scenarios?: readonly Scenario[];
  /** True if the suite runs when no option selects one. */
  readonly isDefault?: boolean;
  readonly quick?: RunLength;
  readonly full?: RunLength;
  readonly meanTarget?: number;
}

/** Two rounds are the minimum that gives a spread. */
export const QUICK: RunLength = { rounds: 2, seconds: 1 };
export const FULL: RunLength = { rounds: 3, seconds: 2 };

export const SUITES: readonly Suite[] = [
  {
    name: 'speed',
    title: 'Headline workloads',
    workloads: HEADLINE,
    isDefault: true,
    full: { rounds: 5, seconds: 2 },
    meanTarget: MEAN_TARGET,
  },
  { name: 'wide', title: 'Wide workloads', workloads: WIDE },
  {
    name: 'http',
    title: 'HTTP',
    workloads: HTTP_WORKLOADS,
    scenarios: HTTP_SCENARIOS,
    isDefault: true,
    // Startup and warm-up dominate a run, so a second round would add 50% to the suite's time.
    quick: { rounds: 1, seconds: 0.5 },
    full: { rounds: 5, seconds: 3 },
  },
  { name: 'broker', title: 'The broker', scenarios: [scheduled, redelivery, policyCost, importScenario] },
  { name: 'archive', title: 'The archive', scenarios: [tiering, failover, replay, archiveCost, waitArchive] },
  { name: 'storage', title: 'Storage', scenarios: STORAGE_SCENARIOS },
  { name: 'scale', title: 'Scale', scenarios: SCENARIOS },
];
