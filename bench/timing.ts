import { Histogram } from './statistics.ts';
import { readCpuSeconds } from './usage.ts';

export interface Timing {
  readonly seconds: number;
  readonly latency: Histogram;
  readonly serverCpuSeconds: number | undefined;
  /** The generator's own CPU time, as a share of one core. */
  readonly generatorCpuShare: number;
  /** The share of the time in which the generator's event loop was not waiting for the server. */
  readonly generatorBusyShare: number;
}

/** Runs `work`, which records its latencies, and measures the CPU time of the server and the generator. */
export async function measureTiming(
  serverPid: number | undefined,
  work: (latency: Histogram) => Promise<unknown>,
): Promise<Timing> {
  const readServerCpu = () => (serverPid === undefined ? undefined : readCpuSeconds(serverPid));
  const latency = new Histogram();
  const serverAtStart = readServerCpu();
  const cpuAtStart = process.cpuUsage();
  const loopAtStart = performance.eventLoopUtilization();
  const startMs = performance.now();
  await work(latency);
  const seconds = (performance.now() - startMs) / 1000;
  const loop = performance.eventLoopUtilization(loopAtStart);
  const cpu = process.cpuUsage(cpuAtStart);
  const serverAtEnd = readServerCpu();
  return {
    seconds,
    latency,
    serverCpuSeconds:
      serverAtStart === undefined || serverAtEnd === undefined ? undefined : serverAtEnd - serverAtStart,
    generatorCpuShare: (cpu.user + cpu.system) / 1e6 / seconds,
    generatorBusyShare: loop.utilization,
  };
}

export async function measureMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}
