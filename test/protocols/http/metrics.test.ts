import { expect, test } from 'vitest';
import { Histogram } from '../../../src/base/histogram.ts';
import { KIB } from '../../../src/base/limits.ts';
import { startHttp, startHttpServer } from '../../support/http.ts';

const parseSamples = (text: string) =>
  new Map([...text.matchAll(/^millrace_(.*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));

test('metrics include RESP traffic from before the first HTTP request', async () => {
  const { http, resp } = await startHttp();
  for (let id = 1; id <= 5; id++) await resp.call('XADD', 'a"\n\\', id, 'f', 'v');
  await resp.call('XGROUP', 'CREATE', 'a"\n\\', 'g', 0);
  await resp.call('XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 2, 'STREAMS', 'a"\n\\', '>');
  const samples = parseSamples((await http.get('/metrics')).body);
  const labels = String.raw`{db="0",stream="a\"\n\\",group="g"}`;
  expect(Object.fromEntries(samples)).toMatchObject({
    entries_added_total: 5,
    entries_read_total: 2,
    'commands_total{command="xadd"}': 5,
    [`group_lag${labels}`]: 3,
    [`group_pending${labels}`]: 2,
  });
  for (const name of ['sync', 'command']) {
    expect(samples.get(`${name}_duration_seconds_count`)).toBeGreaterThanOrEqual(7);
    expect(samples.get(`${name}_duration_seconds_bucket{le="+Inf"}`)).toBe(
      samples.get(`${name}_duration_seconds_count`),
    );
  }
});

test('metrics report the compacted segments and the compression ratio', async () => {
  const { http } = await startHttpServer({ segmentBytes: 256 * KIB, compactionDelayMs: 1 });
  await http.post('/v1/streams/s/entries', Array(1000).fill({ text: 'x'.repeat(100) }));
  const getSamples = async () => parseSamples((await http.get('/metrics')).body);
  await expect.poll(async () => (await getSamples()).get('compacted_segments'), { timeout: 20_000 }).toBe(1);
  const samples = await getSamples();
  expect(samples.get('compression_ratio')).toBeGreaterThan(5);
  expect(samples.get('compaction_written_bytes_total')).toBeGreaterThan(0);
  expect(samples.get('compacted_bytes')).toBe(samples.get('compaction_written_bytes_total'));
  expect(samples.get('rebuilt_pages_total')).toBe(0);
});

test('reports the groups with the largest backlog when there are more than metricsGroups', async () => {
  const { http } = await startHttpServer({ metricsGroups: 2 });
  const groups = Array.from({ length: 3000 }, (_, n) => ['XGROUP', 'CREATE', `s${n}`, 'g', 0, 'MKSTREAM']);
  await http.post('/pipeline', [...groups, ...['s7', 's2999', 's2999'].map((key) => ['XADD', key, '*', 'a', 1])]);
  const samples = [...parseSamples((await http.get('/metrics?groups=50')).body)];
  expect(samples.filter(([name]) => /^group(_lag|s_)/.test(name))).toEqual([
    ['group_lag{db="0",stream="s2999",group="g"}', 2],
    ['group_lag{db="0",stream="s7",group="g"}', 1],
    ['groups_omitted', 2998],
  ]);
});

test.each([
  [0, 0],
  [1, 0],
  [1.5, 1],
  [1024, 10],
  [1024.5, 11],
  [2 ** 24, 24],
  [1e12, 25],
])('a duration of %d µs is counted in bucket %d', (microseconds, bucket) => {
  const histogram = new Histogram();
  histogram.record(microseconds, 3);
  expect(histogram.counts.indexOf(3)).toBe(bucket);
});
