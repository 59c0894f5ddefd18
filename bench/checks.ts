/** Verifies that a server's state matches its replies. A failed check invalidates the measurement. */
import { inspect, isDeepStrictEqual } from 'node:util';
import type { ControlClient } from './control-client.ts';
import { computeSum } from './statistics.ts';

const INSPECT_OPTIONS = { maxArrayLength: 6, maxStringLength: 40, breakLength: Number.POSITIVE_INFINITY };

export function expectCount(label: string, actual: number, expected: number): void {
  if (actual !== expected) throw new Error(`${label}: expected ${expected}, found ${actual}`);
}

export function expectInRange(label: string, actual: number, min: number, max: number): void {
  if (!(actual >= min && actual <= max)) throw new Error(`${label}: expected ${min} to ${max}, found ${actual}`);
}

export function expectEqual(label: string, actual: unknown, expected: unknown): void {
  if (isDeepStrictEqual(actual, expected)) return;
  throw new Error(
    `${label}: expected ${inspect(expected, INSPECT_OPTIONS)}, found ${inspect(actual, INSPECT_OPTIONS)}`,
  );
}

export async function expectStored(client: ControlClient, keys: readonly string[], entries: number): Promise<void> {
  expectCount(
    'entries stored (XLEN)',
    computeSum(await Promise.all(keys.map((key) => client.getLength(key)))),
    entries,
  );
}

export async function expectPending(client: ControlClient, key: string, group: string, entries: number): Promise<void> {
  const [pending] = await client.getPendingSummary(key, group);
  expectCount('entries pending (XPENDING)', Number(pending), entries);
}

/** Returns the value of field `name` in `list`, an XINFO reply. */
function getInfoValue(list: unknown, name: string): unknown {
  const index = Array.isArray(list) ? list.indexOf(name) : -1;
  if (index < 0) throw new Error(`XINFO has no ${name}`);
  return (list as unknown[])[index + 1];
}

export async function getStreamInfo(client: ControlClient, key: string, name: string): Promise<unknown> {
  return getInfoValue(await client.call('XINFO', 'STREAM', key), name);
}

export async function getGroupInfo(client: ControlClient, key: string, group: string, name: string): Promise<unknown> {
  const groups = (await client.call('XINFO', 'GROUPS', key)) as unknown[];
  return getInfoValue(
    groups.find((each) => getInfoValue(each, 'name') === group),
    name,
  );
}
