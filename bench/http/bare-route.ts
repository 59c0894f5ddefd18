import { join } from 'node:path';
import { LOOPBACK } from '../../src/client/loopback.ts';
import type { Baseline } from '../workloads/workload.ts';
import { type PostOptions, postEntries } from './add.ts';

const SCRIPT = join(import.meta.dirname, 'bare-server.ts');

/** Creates a baseline that sends the same add requests to a fastify route without storage. */
export function createBareRouteBaseline(options: PostOptions): Baseline {
  return {
    program: {
      name: 'bare fastify',
      command: [process.execPath, SCRIPT, '--host', LOOPBACK],
      isHttpOnly: true,
    },
    run: async ({ port, pid }, seconds) => (await postEntries({ port, pid, httpPort: port }, options, seconds)).outcome,
  };
}
