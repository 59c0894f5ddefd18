import { formatCommand } from '../../src/client/encoder.ts';
import type { ClientWorkload } from '../load.ts';
import { ReplyScanner } from '../scanner.ts';
import { type Argument, createArray, createBatch } from './encoding.ts';

/** The number of pre-encoded batches, which is large enough to cover the whole backlog. */
const POOL_BATCHES = 65_536;

/** Creates `clients` workloads that cycle through a shared pool of batches of `pipeline` commands. */
export function createReaders(
  clients: number,
  idDepth: number,
  createCommand: (number: number) => Argument[],
  pipeline = 1,
): ClientWorkload[] {
  const pool = createArray(POOL_BATCHES, (batch) =>
    createBatch(createArray(pipeline, (index) => formatCommand(createCommand(batch * pipeline + index)))),
  );
  let sentCount = 0;
  const getNextBatch = () => pool[sentCount++ % pool.length];
  return createArray(clients, () => ({ scanner: new ReplyScanner(idDepth), next: getNextBatch }));
}
