/**
 * Closed-loop HTTP load from autocannon. Timing starts after a warm-up on the same connections, which excludes
 * connection setup and JIT compilation on both sides.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import autocannon from 'autocannon';
import { expectCount, expectEqual } from '../checks.ts';
import { STALL_MS } from '../load.ts';
import type { Endpoint } from '../load-connection.ts';
import type { Histogram } from '../statistics.ts';
import { measureTiming } from '../timing.ts';
import { waitForStep } from '../wait-for-step.ts';
import type { Outcome } from '../workloads/workload.ts';
import { getOrigin } from './access.ts';

/** Autocannon's sampling interval, which is short because autocannon stops only when it takes a sample. */
const SAMPLE_MS = 50;
const MIN_WARM_UP_SECONDS = 1;

export interface HttpTraffic {
  readonly clients: number;
  /** The expected status of every response. */
  readonly status: number;
  /** Returns the requests that connection `client` cycles through. */
  createRequests(client: number): autocannon.Request[];
  /** Returns the number of completed entries in response `body`. */
  countEntries(body: string): number;
  /** Ends the measurement early, when no work remains. */
  readonly exhausted?: AbortSignal;
}

export interface HttpLoad {
  readonly outcome: Outcome;
  /**
   * `responses` and `entries` include the warm-up, and exclude the requests that were in flight when the load stopped.
   */
  readonly responses: number;
  readonly entries: number;
}

export function getWarmUpSeconds(seconds: number): number {
  return Math.max(MIN_WARM_UP_SECONDS, seconds);
}

export async function runHttpLoad(endpoint: Endpoint, traffic: HttpTraffic, seconds: number): Promise<HttpLoad> {
  let connected = 0;
  let served = 0;
  let entries = 0;
  let latency: Histogram | undefined;
  const run = startAutocannon({
    url: getOrigin(endpoint),
    connections: traffic.clients,
    duration: getWarmUpSeconds(seconds) + seconds + STALL_MS / 1000,
    timeout: STALL_MS / 1000,
    sampleInt: SAMPLE_MS,
    setupClient(client) {
      client.setRequests(traffic.createRequests(connected++));
      client.once('response', () => served++);
    },
    verifyBody(body) {
      entries += traffic.countEntries(String(body));
      return true;
    },
  });
  run.instance.on('response', (_client, _status, _bytes, ms) => latency?.record(ms * 1000));

  await sleep(getWarmUpSeconds(seconds) * 1000);
  // A busy Node server accepts one connection per event loop iteration, so some connections may still be queued.
  await waitForStep('connecting', async () => served === traffic.clients, STALL_MS);
  let timedEntries = 0;
  const timing = await measureTiming(endpoint.pid, async (histogram) => {
    const atStart = entries;
    latency = histogram;
    await sleep(seconds * 1000, undefined, { signal: traffic.exhausted }).catch(() => {});
    latency = undefined;
    timedEntries = entries - atStart;
  });
  run.instance.stop();

  const { errors, statusCodeStats = {}, requests } = await run.result;
  expectCount('requests that failed or timed out', errors, 0);
  expectEqual('the statuses of the responses', Object.keys(statusCodeStats), [String(traffic.status)]);
  // Autocannon reconnects silently when a server closes a connection.
  expectCount('requests left unanswered', requests.sent - requests.total, traffic.clients);
  return { outcome: { ...timing, entries: timedEntries }, responses: requests.total, entries };
}

/** Without a callback, autocannon returns an instance that is also a promise, which its types omit. */
function startAutocannon(options: autocannon.Options) {
  const result = autocannon(options);
  return { result, instance: result as unknown as autocannon.Instance };
}
