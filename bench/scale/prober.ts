/** Measures PING latency in a worker thread, so that the load generator's pauses are not counted. */
import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { LOOPBACK } from '../../src/client/loopback.ts';
import type { Address, ProberCommand, Report } from './prober-thread.ts';

export class Prober {
  /** The maximum PING latency between any `start` call and the following `stop` call. */
  maxWaitMs = 0;
  private readonly worker: Worker;
  private failure: Error | undefined;

  constructor(port: number) {
    const workerData: Address = { host: LOOPBACK, port };
    this.worker = new Worker(new URL('./prober-thread.ts', import.meta.url), { workerData });
    this.worker.on('error', (error: Error) => {
      this.failure = new Error(`the PING prober failed: ${error.message}`);
    });
  }

  /** Resolves after the thread has connected. */
  start(): Promise<void> {
    return this.sendCommand('start');
  }

  /** Waits for the in-flight PING, and includes it in `maxWaitMs`. */
  stop(): Promise<void> {
    return this.sendCommand('stop');
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }

  private async sendCommand(command: ProberCommand): Promise<void> {
    if (this.failure) throw this.failure;
    this.worker.postMessage(command);
    const [report]: Report[] = await once(this.worker, 'message');
    this.maxWaitMs = report.maxWaitMs;
  }
}
