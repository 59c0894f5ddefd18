/** HTTP add workloads, with the same entries as the RESP workloads. */
import { expectCount, expectInRange } from '../checks.ts';
import type { Endpoint } from '../load-connection.ts';
import { createArray } from '../traffic/encoding.ts';
import { createReadingFactory } from '../traffic/entries.ts';
import { getPoolSize } from '../traffic/producers.ts';
import { expectIntact } from '../workloads/add.ts';
import { KEY } from '../workloads/setup.ts';
import type { BenchmarkFunction } from '../workloads/workload.ts';
import { getStreamPath } from './access.ts';
import { type BodyFormat, countOccurrences, toFieldsObject } from './bodies.ts';
import { type HttpLoad, runHttpLoad } from './load.ts';

/** A character that occurs once in each entry ID, and nowhere else in a response. */
const ID_MARKER = '-';
const createFields = createReadingFactory();

export interface PostOptions {
  readonly clients: number;
  /** Entries in each request. */
  readonly pipeline: number;
  readonly format: BodyFormat;
}

export async function postEntries(endpoint: Endpoint, options: PostOptions, seconds: number): Promise<HttpLoad> {
  const { clients, pipeline, format } = options;
  const requestsEach = getPoolSize({ ...options, createFields }) / (clients * pipeline);
  const createRequest = (number: number) => {
    const entries = createArray(pipeline, (index) => toFieldsObject(createFields(number * pipeline + index)));
    return {
      method: 'POST' as const,
      path: `${getStreamPath(KEY)}/entries`,
      headers: { 'content-type': format.type, accept: format.type },
      body: format.encode(pipeline === 1 ? entries[0] : entries),
    };
  };
  const load = await runHttpLoad(
    endpoint,
    {
      clients,
      status: 201,
      createRequests: (client) => createArray(requestsEach, (index) => createRequest(index * clients + client)),
      countEntries: (body) => countOccurrences(body, ID_MARKER),
    },
    seconds,
  );
  expectCount('IDs returned', load.entries, load.responses * pipeline);
  return load;
}

export function createHttpAddBenchmark(options: PostOptions): BenchmarkFunction {
  return async ({ endpoint, client, seconds }) => {
    const { outcome, entries } = await postEntries(endpoint, options, seconds);
    const inFlight = options.clients * options.pipeline;
    expectInRange('entries stored (XLEN)', await client.getLength(KEY), entries, entries + inFlight);
    await expectIntact(client, [KEY], createFields, getPoolSize({ ...options, createFields }));
    return outcome;
  };
}
