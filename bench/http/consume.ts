/** A group workload that reads and acknowledges in separate HTTP requests. Throughput counts acknowledged entries. */
import type autocannon from 'autocannon';
import { expectInRange, getGroupInfo } from '../checks.ts';
import { type ConsumeOptions, fillForGroups } from '../workloads/consume.ts';
import { GROUP, KEY } from '../workloads/setup.ts';
import type { BenchmarkFunction } from '../workloads/workload.ts';
import { getStreamPath } from './access.ts';
import { JSON_BODY } from './bodies.ts';
import { getWarmUpSeconds, runHttpLoad } from './load.ts';

const GROUP_PATH = `${getStreamPath(KEY)}/groups/${GROUP}`;
const QUOTED_ID = /"\d+-\d+"/g;
const ACK_RESPONSE = /^\{"acknowledged":(\d+)\}/;

function createReadAckRequests(consumer: string, count: number, onEmpty: () => void): autocannon.Request[] {
  const post = { method: 'POST', headers: { 'content-type': JSON_BODY.type } } as const;
  let ids: string[] = [];
  return [
    {
      ...post,
      path: `${GROUP_PATH}/read`,
      body: JSON.stringify({ consumer, count }),
      onResponse(_status, body) {
        ids = body.match(QUOTED_ID) ?? [];
        if (ids.length === 0) onEmpty();
      },
    },
    { ...post, path: `${GROUP_PATH}/ack`, setupRequest: (request) => ({ ...request, body: `{"ids":[${ids}]}` }) },
  ];
}

export function createHttpConsumeBenchmark({ clients, count, backlogPerSecond }: ConsumeOptions): BenchmarkFunction {
  return async (benchmarkRun) => {
    const { endpoint, client, seconds } = benchmarkRun;
    await fillForGroups({ ...benchmarkRun, seconds: getWarmUpSeconds(seconds) + seconds }, [GROUP], backlogPerSecond);
    const drained = new AbortController();
    const { outcome, entries } = await runHttpLoad(
      endpoint,
      {
        clients,
        status: 200,
        createRequests: (index) => createReadAckRequests(`c${index}`, count, () => drained.abort()),
        countEntries: (body) => Number(ACK_RESPONSE.exec(body)?.[1] ?? 0),
        exhausted: drained.signal,
      },
      seconds,
    );
    // Only each consumer's last read may be unacknowledged. IDs count from 1, so the last delivered ID is a count.
    const [pending] = await client.getPendingSummary(KEY, GROUP);
    const delivered = Number.parseInt(String(await getGroupInfo(client, KEY, GROUP, 'last-delivered-id')), 10);
    expectInRange('entries pending (XPENDING)', Number(pending), 0, clients * count);
    expectInRange('entries delivered (XINFO)', delivered, entries + Number(pending), entries + clients * count);
    return outcome;
  };
}
