/** Reads pages over HTTP at random offsets in a backlog. */
import { expectCount, expectEqual } from '../checks.ts';
import { createArray } from '../traffic/encoding.ts';
import { Backlog } from '../traffic/fillers.ts';
import { COMPARED_ENTRIES, getRangeStart, type RangeOptions } from '../workloads/range.ts';
import { fillBacklog, KEY } from '../workloads/setup.ts';
import type { BenchmarkFunction } from '../workloads/workload.ts';
import { fetchBody, getOrigin, getStreamPath } from './access.ts';
import { type BodyFormat, countOccurrences, toEntryObject } from './bodies.ts';
import { runHttpLoad } from './load.ts';

/** The number of pre-built requests, which is large enough to cover the whole backlog. */
const POOL_REQUESTS = 8192;
/** A field name that occurs once per entry. */
const ENTRY_MARKER = 'celsius';

export function createHttpPageBenchmark(
  options: Pick<RangeOptions, 'clients' | 'count' | 'entries'>,
  format: BodyFormat,
): BenchmarkFunction {
  const { clients, count, entries } = options;
  const backlog = new Backlog([KEY], entries);
  const headers = { accept: format.type };
  const getPath = (number: number) =>
    `${getStreamPath(KEY)}/entries?start=${getRangeStart(options, number)}&count=${count}`;
  const createRequests = (client: number) =>
    createArray(Math.ceil(POOL_REQUESTS / clients), (index) => ({ path: getPath(index * clients + client), headers }));

  return async (benchmarkRun) => {
    await fillBacklog(benchmarkRun, backlog);
    const countEntries = (body: string) => countOccurrences(body, ENTRY_MARKER);
    const load = await runHttpLoad(
      benchmarkRun.endpoint,
      { clients, status: 200, createRequests, countEntries },
      benchmarkRun.seconds,
    );
    expectCount('entries in the pages', load.entries, load.responses * count);
    for (let number = 0; number * count < COMPARED_ENTRIES; number++) {
      const body = await fetchBody(getOrigin(benchmarkRun.endpoint) + getPath(number), headers);
      const expected = createArray(count, (index) =>
        toEntryObject(backlog.getEntry(0, getRangeStart(options, number) + index)),
      );
      expectEqual(`GET ${getPath(number)}`, (format.decode(body) as { entries: unknown }).entries, expected);
    }
    return load.outcome;
  };
}
