/** The prober's worker thread. Replies to each `ProberCommand` with a `Report`, and exits on any error. */

import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import { Connection } from '../../src/client/connection.ts';

const PAUSE_MS = 3;

export interface Address {
  readonly host: string;
  readonly port: number;
}

export type ProberCommand = 'start' | 'stop';

export interface Report {
  readonly maxWaitMs: number;
}

let maxWaitMs = 0;
let isRunning = false;

function postReport(): void {
  parentPort?.postMessage({ maxWaitMs } satisfies Report);
}

async function runProbeLoop({ host, port }: Address): Promise<void> {
  const connection = new Connection(connect(port, host));
  await connection.call('PING');
  postReport();
  while (isRunning) {
    const sentAtMs = performance.now();
    await connection.call('PING');
    maxWaitMs = Math.max(maxWaitMs, performance.now() - sentAtMs);
    await sleep(PAUSE_MS);
  }
  connection.close();
  postReport();
}

parentPort?.on('message', (command: ProberCommand) => {
  isRunning = command === 'start';
  if (isRunning) void runProbeLoop(workerData);
});
