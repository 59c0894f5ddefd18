/** Selects the workloads, scenarios and run lengths from the command-line options. */
import type { Scenario } from './scale/scenario.ts';
import { huge } from './scale/scenarios/huge.ts';
import { FULL, QUICK, type RunLength, SUITES, type Suite } from './suites.ts';
import type { Workload } from './workloads/workload.ts';

export const ALL = 'all';

export interface Selection extends Partial<RunLength> {
  readonly full?: boolean;
  readonly suite?: string;
  readonly only?: RegExp;
  readonly huge?: boolean;
}

export interface SelectedSuite extends RunLength, Pick<Suite, 'name' | 'title' | 'meanTarget'> {
  readonly workloads: readonly Workload[];
  readonly scenarios: readonly Scenario[];
}

/** Returns the suite that `--full`, `--only` or `--huge` implies, or undefined if none of them is set. */
function getImpliedSuite({ full, only, huge: includesHuge }: Selection): string | undefined {
  if (full || only) return ALL;
  return includesHuge ? 'scale' : undefined;
}

export function selectSuites(selection: Selection): SelectedSuite[] {
  const { suite = getImpliedSuite(selection), full, only, huge: includesHuge } = selection;
  const suites = SUITES.filter(({ name, isDefault }) => (suite ? suite === name || suite === ALL : isDefault));
  if (includesHuge && !suites.some(({ scenarios }) => scenarios?.includes(huge)))
    throw new Error('--huge belongs to the scale suite');
  const isMatch = ({ name }: { name: string }) => only?.test(name) ?? true;
  // The default run skips the workloads that have no target.
  const isWorkloadSelected = (workload: Workload) => (suite ? isMatch(workload) : workload.target !== null);
  // The `huge` scenario writes many gigabytes, so the `--only` pattern must contain its name, not merely match it.
  const runsHuge = includesHuge || (only?.source.toLowerCase().includes(huge.name) && isMatch(huge));

  const filterSuite = (fullSuite: Suite): SelectedSuite => {
    const workloads = fullSuite.workloads?.filter(isWorkloadSelected) ?? [];
    const scenarios = fullSuite.scenarios?.filter((each) => (each === huge ? runsHuge : isMatch(each))) ?? [];
    const length = full ? (fullSuite.full ?? FULL) : (fullSuite.quick ?? QUICK);
    const { rounds = length.rounds, seconds = length.seconds } = selection;
    const meanTarget = workloads.length === fullSuite.workloads?.length ? fullSuite.meanTarget : undefined;
    return { name: fullSuite.name, title: fullSuite.title, workloads, scenarios, rounds, seconds, meanTarget };
  };
  const selected = suites
    .map(filterSuite)
    .filter(({ workloads, scenarios }) => workloads.length + scenarios.length > 0);
  if (selected.length === 0) throw new Error('--only matches nothing to run; --help lists the names');
  return selected;
}
