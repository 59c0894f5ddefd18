import { vi } from 'vitest';

/** Retries `assertion` until it stops throwing, and resolves to its result. Only a failing test reaches the timeout. */
export function waitForAssertion<T>(assertion: () => T | Promise<T>): Promise<T> {
  return vi.waitFor(assertion, { timeout: 30_000, interval: 20 });
}
