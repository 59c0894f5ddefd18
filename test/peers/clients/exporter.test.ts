import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { Program } from '../../support/program.ts';
import { findFreePort } from '../../support/server.ts';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';
import { HOST, PASSWORD, startWithPassword } from './access.ts';
import { requireProgram } from './required-programs.ts';

async function scrapeMetrics(address) {
  const lines = (await (await fetch(`http://${address}/metrics`)).text()).split('\n');
  const samples = lines.map((line) => /^redis_(.*) (\S+)$/.exec(line)).filter(Boolean);
  return Object.fromEntries(samples.map(([, name, value]) => [name, Number(value)]));
}

test("Prometheus's Redis exporter reports the server, its streams, groups and consumers", async () => {
  const daemon = await startWithPassword('--maxmemory', '64mb', '--maxclients', '200');
  const redis = new Redis({ host: HOST, port: daemon.port, password: PASSWORD, db: 7 });
  onTestFinished(() => redis.disconnect());
  for (let page = 1; page <= 5; page++) await redis.xadd('jobs:print', `${page}-0`, 'page', page);
  await redis.xgroup('CREATE', 'jobs:print', 'workers', '0');
  await redis.xreadgroup('GROUP', 'workers', 'ann', 'COUNT', 3, 'STREAMS', 'jobs:print', '>');
  await redis.xack('jobs:print', 'workers', '1-0');
  await redis.set('position', '42', 'EX', 3600);
  await expect(redis.xlen('position')).rejects.toThrow('WRONGTYPE');

  const address = `${HOST}:${await findFreePort()}`;
  const exporter = new Program([
    requireProgram('prometheus-redis-exporter'),
    `--redis.addr=redis://${HOST}:${daemon.port}`,
    `--redis.password=${PASSWORD}`,
    `--web.listen-address=${address}`,
    '--check-streams=db7=jobs:*',
    '--export-client-list',
  ]);
  const metrics = await waitForAssertion(() => scrapeMetrics(address));

  const stream = 'stream="jobs:print"';
  expect(metrics).toMatchObject({
    up: 1,
    'exporter_last_scrape_error{err=""}': 0,
    connected_clients: 2,
    blocked_clients: 0,
    loading_dump_file: 0,
    config_maxclients: 200,
    memory_max_bytes: 64 * 2 ** 20,
    'db_keys{db="db0"}': 0,
    'db_keys{db="db7"}': 2,
    'db_keys_expiring{db="db7"}': 1,
    'commands_total{cmd="xadd"}': 5,
    'commands_failed_calls_total{cmd="xlen"}': 1,
    'errors_total{err="WRONGTYPE"}': 1,
    slowlog_length: expect.any(Number),
    [`stream_length{db="db7",${stream}}`]: 5,
    [`stream_groups{db="db7",${stream}}`]: 1,
    [`stream_last_generated_id{db="db7",${stream}}`]: 5,
    [`stream_group_consumers{db="db7",group="workers",${stream}}`]: 1,
    [`stream_group_messages_pending{db="db7",group="workers",${stream}}`]: 2,
    [`stream_group_last_delivered_id{db="db7",group="workers",${stream}}`]: 3,
    [`stream_group_consumer_messages_pending{consumer="ann",db="db7",group="workers",${stream}}`]: 2,
  });
  expect(metrics.memory_used_bytes).toBeGreaterThan(0);
  expect(Object.keys(metrics).filter((name) => name.startsWith('connected_clients_details{'))).toHaveLength(2);
  const warnings = (await exporter.stop('SIGTERM')).stderr.match(/level=(error|warning).*/g) ?? [];
  // The exporter warns once that LATENCY is unsupported, and continues.
  expect(warnings.filter((line) => !line.includes("unknown command 'LATENCY'"))).toEqual([]);
});
