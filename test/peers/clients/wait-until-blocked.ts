import { expect } from 'vitest';
import { waitForAssertion } from '../../support/wait-for-assertion.ts';

/** Waits until `count` clients are blocked. `getInfo` runs INFO on the client under test. */
export function waitUntilBlocked(count: number, getInfo: () => Promise<unknown>): Promise<void> {
  return waitForAssertion(async () => expect(await getInfo()).toContain(`\nblocked_clients:${count}\r\n`));
}
