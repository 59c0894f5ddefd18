/**
 * Paired rounds: in each round, every server is started and runs the workload alone. The order rotates, so that no
 * server always follows the same peer's disk writes.
 */
import { expectEqual } from './checks.ts';
import { type Comparison, computeMetrics, computeServerResult, createComparison, type Metrics } from './metrics.ts';
import type { FsyncPolicy } from './programs.ts';
import { type Program, type Server, withServer } from './servers.ts';
import { readResidentBytes } from './usage.ts';
import { KEY, warmUpServer } from './workloads/setup.ts';
import type { Baseline, Outcome, Workload } from './workloads/workload.ts';

export interface Plan {
  /** The server under test, then its peers. */
  readonly programs: readonly Program[];
  readonly rounds: number;
  readonly seconds: number;
  readonly parentDir: string;
  /** Kill each server after its first round, and verify its state after the restart. */
  readonly killsServers?: boolean;
  /** Set by `--alone`: only the server under test runs, without peers or a workload's `baseline`. */
  readonly isAlone?: boolean;
}

interface Participant {
  readonly program: Program;
  runOnce(plan: Plan): Promise<Metrics>;
}

export async function compareServers(
  workload: Workload,
  plan: Plan,
  onRunStart: (round: number, program: Program) => void,
): Promise<Comparison> {
  const { participants, absent } = await selectParticipants(workload, plan);
  const metrics = participants.map((): Metrics[] => []);
  for (let round = 0; round < plan.rounds; round++) {
    for (let position = 0; position < participants.length; position++) {
      const index = (round + position) % participants.length;
      onRunStart(round, participants[index].program);
      const killsServers = plan.killsServers && round === 0;
      metrics[index].push(await participants[index].runOnce({ ...plan, killsServers }));
    }
  }
  const results = participants.map(({ program }, index) => computeServerResult(program.name, metrics[index]));
  return createComparison(workload, results, absent);
}

/** Returns the server under test, followed by the baseline or the peers that support `workload`. */
async function selectParticipants(workload: Workload, { programs: [own, ...peers], parentDir, isAlone }: Plan) {
  const { name, requiredFeature, fsync, runOnPeers, baseline } = workload;
  const participants: Participant[] = [
    { program: own, runOnce: (plan) => measureServer(own, fsync?.own, workload, plan) },
  ];
  const absent = [];
  if (baseline && !isAlone)
    participants.push({ program: baseline.program, runOnce: (plan) => measureBaseline(baseline, plan) });
  const peerWorkload = runOnPeers ? { name, run: runOnPeers } : workload;
  for (const peer of baseline ? [] : peers) {
    if (!requiredFeature || (await withServer(peer, parentDir, ({ client }) => requiredFeature.isSupported(client)))) {
      participants.push({ program: peer, runOnce: (plan) => measureServer(peer, fsync?.peers, peerWorkload, plan) });
    } else absent.push({ name: peer.name, lacks: requiredFeature.name });
  }
  return { participants, absent };
}

function collectMetrics(outcome: Outcome, { pid }: Server, seconds: number): Metrics {
  if (outcome.entries === 0) throw new Error(`completed no entries in ${seconds} s`);
  return computeMetrics(outcome, readResidentBytes(pid));
}

function measureBaseline({ program, run }: Baseline, { parentDir, seconds }: Plan): Promise<Metrics> {
  return withServer(program, parentDir, async (server) => collectMetrics(await run(server, seconds), server, seconds));
}

async function measureServer(program: Program, fsync: FsyncPolicy | undefined, workload: Workload, plan: Plan) {
  const { seconds, parentDir } = plan;
  const access = await workload.createAccess?.();
  const command = [...program.command, ...(fsync ? ['--appendfsync', fsync] : []), ...(access?.flags ?? [])];
  return withServer({ ...program, command }, parentDir, async (server) => {
    const { client, port, pid } = server;
    const policy = fsync ?? program.policy;
    expectEqual('the fsync policy', await client.call('CONFIG', 'GET', 'appendfsync'), ['appendfsync', policy]);
    // A workload with `runOnPeers` or `baseline` uses HTTP, and performs its own warm-up.
    if (!workload.runOnPeers && !workload.baseline) await warmUpServer(server);
    const outcome = await workload.run({ endpoint: { port, pid, ...access?.endpoint }, client, seconds });
    const metrics = collectMetrics(outcome, server, seconds);
    if (plan.killsServers && policy === 'always') await expectDurable(server);
    return metrics;
  });
}

async function expectDurable(server: Server): Promise<void> {
  const readState = () =>
    Promise.all([
      server.client.call<number>('DBSIZE'),
      server.client.getLength(KEY),
      server.client.readNewestEntries(KEY, 1),
    ]);
  const before = await readState();
  await server.restart();
  expectEqual('the keys, length and last entry after kill -9', await readState(), before);
}
