/** One run of a scenario on one server, with a prober measuring PING latency. */

import { expectCount } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { type ClientWorkload, type LoadResult, runLoad, sumReplies } from '../load.ts';
import { formatCount } from '../report/units.ts';
import { type Program, type Server, withServer } from '../servers.ts';
import { readResidentBytes } from '../usage.ts';
import { Prober } from './prober.ts';
import { runWithSampling } from './sampling.ts';
import type { Probed } from './scenario.ts';

const LOAD_TIMEOUT_SECONDS = 3600;
const MEMORY_INTERVAL_MS = 20;
const PROGRESS_INTERVAL_MS = process.stderr.isTTY ? 500 : 10_000;

type ReportProgress = (step: string) => void;

export function withSession<T>(
  program: Program,
  parentDir: string,
  reportProgress: ReportProgress,
  measure: (session: ScenarioSession) => Promise<T>,
): Promise<Probed<T>> {
  return withServer(program, parentDir, async (server) => {
    const prober = new Prober(server.port);
    try {
      await prober.start();
      const result = await measure(new ScenarioSession(server, prober, reportProgress));
      await prober.stop();
      return { ...result, maxPingMs: prober.maxWaitMs };
    } finally {
      await prober.close();
    }
  });
}

export function countIds(clientWorkloads: readonly ClientWorkload[]): number {
  return sumReplies(clientWorkloads).ids;
}

export class ScenarioSession {
  readonly server: Server;
  readonly reportProgress: ReportProgress;
  private readonly prober: Prober;

  constructor(server: Server, prober: Prober, reportProgress: ReportProgress) {
    this.server = server;
    this.prober = prober;
    this.reportProgress = reportProgress;
  }

  get client(): ControlClient {
    return this.server.client;
  }

  getResidentBytes(): number | undefined {
    return readResidentBytes(this.server.pid);
  }

  /** Runs `work`, and measures the peak growth of the server's resident memory. */
  async watchMemory<T>(work: () => Promise<T>): Promise<{ result: T; growthBytes: number | undefined }> {
    const before = this.getResidentBytes();
    let peak = before ?? 0;
    const sampleMemory = () => {
      peak = Math.max(peak, this.getResidentBytes() ?? 0);
    };
    const result = await runWithSampling(MEMORY_INTERVAL_MS, sampleMemory, work);
    return { result, growthBytes: before === undefined ? undefined : peak - before };
  }

  /** Runs `clientWorkloads` to completion, and checks that they added or read `entries` entries. */
  async runLoadStep(step: string, clientWorkloads: readonly ClientWorkload[], entries: number): Promise<LoadResult> {
    const result = await runWithSampling(
      PROGRESS_INTERVAL_MS,
      () => this.reportProgress(`${step}, ${formatCount(countIds(clientWorkloads))} of ${formatCount(entries)}`),
      () => runLoad(this.server, clientWorkloads, LOAD_TIMEOUT_SECONDS),
    );
    expectCount(`entries after ${step}`, result.ids, entries);
    return result;
  }

  /** Kills and restarts the server. Resolves to the milliseconds until its first reply other than LOADING. */
  restart(): Promise<number> {
    this.reportProgress('restarting');
    return this.runUnprobed(() => this.server.restart());
  }

  /** Runs `work` with the prober stopped. */
  async runUnprobed<T>(work: () => Promise<T>): Promise<T> {
    await this.prober.stop();
    const result = await work();
    await this.prober.start();
    return result;
  }
}
