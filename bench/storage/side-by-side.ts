/** Keeps millrace and the peer running together, so that the peer is filled while millrace waits to compact. */
import type { Pair, ScenarioContext } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import type { Backlog } from '../traffic/fillers.ts';
import { waitForBackgroundWork } from '../workloads/setup.ts';
import { getCompactionFlags, waitForCompaction } from './compaction.ts';

export type Sessions = Pair<ScenarioSession>;

/** Runs `measure` on a new millrace and a new peer, without probers. Appends `flags` to millrace's command line. */
export async function runSideBySide<T>(
  { programs, factor, runOnMillrace, runOnProgram }: ScenarioContext,
  measure: (sessions: Sessions) => Promise<T>,
  flags: readonly string[] = [],
): Promise<T> {
  const peerProgram = programs.at(1);
  const measureWithPeer = async (own: ScenarioSession): Promise<{ result: T }> =>
    peerProgram
      ? runOnProgram(peerProgram, (peer) => peer.runUnprobed(async () => ({ result: await measure({ own, peer }) })))
      : { result: await measure({ own }) };
  const allFlags = [...getCompactionFlags(factor), ...flags];
  return (await runOnMillrace((own) => own.runUnprobed(() => measureWithPeer(own)), allFlags)).own.result;
}

/** Applies `transform` to millrace's value, and then to the peer's. */
export async function mapPair<T, U>({ own, peer }: Pair<T>, transform: (value: T) => U | Promise<U>): Promise<Pair<U>> {
  return { own: await transform(own), peer: peer === undefined ? undefined : await transform(peer) };
}

/** Runs `addEntries` on millrace and then on the peer, and waits until the background work of both has finished. */
export async function addAndCompact<T>(
  { own, peer }: Sessions,
  addEntries: (session: ScenarioSession) => Promise<T>,
): Promise<Pair<T>> {
  const ownResult = await addEntries(own);
  const lastAddAtMs = performance.now();
  const peerResult = peer && (await addEntries(peer));
  await Promise.all([waitForCompaction(own, lastAddAtMs), peer && waitForBackgroundWork(peer.client)]);
  return { own: ownResult, peer: peerResult };
}

export async function addBacklog(session: ScenarioSession, backlog: Backlog): Promise<void> {
  await session.runLoadStep('adding', [backlog.createFiller()], backlog.keys.length * backlog.entries);
}
