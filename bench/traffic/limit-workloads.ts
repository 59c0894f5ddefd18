import type { ClientWorkload } from '../load.ts';

/** Ends `clientWorkloads` after `commands` commands in total, rounded up to a whole batch. */
export function limitWorkloads(clientWorkloads: readonly ClientWorkload[], commands: number): ClientWorkload[] {
  let sent = 0;
  return clientWorkloads.map((clientWorkload) => ({
    scanner: clientWorkload.scanner,
    next() {
      const batch = sent < commands ? clientWorkload.next() : undefined;
      sent += batch?.commands ?? 0;
      return batch;
    },
  }));
}
