/**
 * The scale suite: memory, disk usage, restart time and latency with large data. Each scenario runs on millrace and
 * then on the first peer. A failed scenario is reported, and the rest still run.
 */
import { SharedObjectStore } from '../archive/shared-object-store.ts';
import { showProgress } from '../progress.ts';
import type { Transcript } from '../report/transcript.ts';
import type { SelectedSuite } from '../selection.ts';
import type { Program } from '../servers.ts';
import type { Row } from './rows.ts';
import type { Scenario, ScenarioContext } from './scenario.ts';
import { type ScenarioSession, withSession } from './scenario-session.ts';
import { capped } from './scenarios/capped.ts';
import { commands } from './scenarios/commands.ts';
import { entries } from './scenarios/entries.ts';
import { huge } from './scenarios/huge.ts';
import { pending } from './scenarios/pending.ts';
import { slowReader } from './scenarios/slow-reader.ts';
import { streams } from './scenarios/streams.ts';
import { sustained } from './scenarios/sustained.ts';
import { formatSummary, ScaleTable } from './table.ts';

export const SCENARIOS: readonly Scenario[] = [
  entries,
  huge,
  streams,
  pending,
  capped,
  slowReader,
  sustained,
  commands,
];

export interface ScalePlan {
  /** The server under test, then its peers. */
  readonly programs: readonly Program[];
  readonly factor: number;
  readonly parentDir: string;
  /** The path of the SeaweedFS executable. Defaults to `weed` on PATH. */
  readonly weed?: string;
  readonly previousBuild?: Program;
}

interface Outcome {
  readonly name: string;
  readonly rows: readonly Row[];
  readonly error?: string;
}

export interface ScaleResults {
  readonly factor: number;
  readonly peer: string | undefined;
  readonly scenarios: readonly Outcome[];
}

export async function runScenarios(
  { title, scenarios, seconds }: SelectedSuite,
  plan: ScalePlan,
  transcript: Transcript,
): Promise<ScaleResults> {
  const { programs, factor } = plan;
  const peer = programs.at(1)?.name;
  const table = new ScaleTable(
    scenarios.map(({ name }) => name),
    programs[0].name,
    peer,
  );
  transcript.print(`## ${title}, factor ${factor}\n\n${table.formatHeader()}`);

  const store = new SharedObjectStore(plan.parentDir, plan.weed);
  const outcomes: Outcome[] = [];
  for (const [index, { name, run }] of scenarios.entries()) {
    const outcome: Outcome = await run(
      createScenarioContext(`${index + 1}/${scenarios.length} ${name}`, plan, seconds, store),
    ).then(
      (rows) => ({ name, rows }),
      (error: Error) => ({ name, rows: [], error: error.message }),
    );
    outcomes.push(outcome);
    transcript.print(outcome.error ? table.formatFailedRow(name) : table.formatRows(name, outcome.rows));
  }
  await store.stop();
  const rows = outcomes.flatMap((outcome) => outcome.rows);
  transcript.print(`\n${formatSummary(rows, factor)}`);
  for (const { name, error } of outcomes) if (error) transcript.print(`\n"${name}" failed: ${error}`);
  return { factor, peer, scenarios: outcomes };
}

function createScenarioContext(
  label: string,
  { programs, factor, parentDir, previousBuild }: ScalePlan,
  seconds: number,
  store: SharedObjectStore,
): ScenarioContext {
  const [own, peer] = programs;
  const runOnProgram = <T>(program: Program, measure: (session: ScenarioSession) => Promise<T>) =>
    withSession(program, parentDir, (step) => showProgress(`${label}, ${program.name}: ${step}`), measure);
  return {
    factor,
    seconds,
    parentDir,
    programs,
    previousBuild,
    runOnProgram,
    getObjectStore: () => store.get(),
    runOnBothServers: async (measure) => ({
      own: await runOnProgram(own, measure),
      peer: peer && (await runOnProgram(peer, measure)),
    }),
    runOnMillrace: async (measure, flags = [], env) => ({
      own: await runOnProgram({ ...own, command: [...own.command, ...flags], env }, measure),
    }),
  };
}
