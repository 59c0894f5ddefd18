import { ObjectStoreError } from '../../../archive/object-store.ts';
import { NotOwnerError } from '../../../archive/ownership.ts';
import { isError } from '../../../client/decoder.ts';
import { Violation } from '../durability.ts';
import type { Machine } from './machine.ts';

/** The MR.WAITARCHIVE timeout, which exceeds several request timeouts plus the maximum retry backoff. */
const TIMEOUT_MS = 120_000;

/** Restarts a replaced writer, possibly during an object store outage. Returns false if the start is rejected. */
export function tryRestartWriter(oldWriter: Machine): Promise<boolean> {
  const { disk, objectStore, random } = oldWriter;
  oldWriter.isStandby = false;
  disk.failNextSync = false;
  disk.capacityBytes = Number.MAX_SAFE_INTEGER;
  objectStore.startOutage(random.pickOne([0, 5000]), random.pickOne(['immediate failure', 'hang']));
  return oldWriter.start().then(
    () => true,
    (error) => (error instanceof NotOwnerError || error instanceof ObjectStoreError ? false : Promise.reject(error)),
  );
}

/** Asserts that `oldWriter` rejects writes with READONLY. The model excludes the attempted writes. */
export async function assertFenced(oldWriter: Machine): Promise<void> {
  const { clock } = oldWriter;
  const client = oldWriter.connect();
  const write = ['XADD', 's1', '*', 'data', 'from the old writer'.repeat(oldWriter.random.pickOne([1, 1000]))];
  void client.send(...write);
  const replies = Promise.all([client.send('MR.WAITARCHIVE', TIMEOUT_MS), client.send(...write)]);
  clock.setTimeout(oldWriter.random.nextInt(1500), () => oldWriter.objectStore.endOutage());
  for (const reply of (await clock.runUntilSettled(replies, () => oldWriter.failures.length > 0)) ?? []) {
    if (!isError(reply) || !reply.error.startsWith('READONLY'))
      throw new Violation(`a replaced writer returned ${JSON.stringify(reply)}, expected READONLY`);
  }
}
