import { MANIFEST_NAME } from '../../../archive/manifest.ts';
import type { TaggedObject } from '../../../archive/object-store.ts';
import { isCompactedName, parseObjectName, parsePageNumber } from '../../../archive/parts.ts';
import type { SeededRandom } from '../../../base/random.ts';
import type { Bucket } from './bucket.ts';
import type { Machine } from './machine.ts';

export const OBJECT_FAULTS = ['lost', 'truncated', 'overwritten', 'bit-flipped'] as const;

type ObjectFault = (typeof OBJECT_FAULTS)[number];

/** Applies `fault` to object `name` without changing its ETag. Saves the original in `bucket.faultedObjects`. */
export function injectObjectFault(bucket: Bucket, name: string, fault: ObjectFault, random: SeededRandom): void {
  const original = bucket.objects.get(name) as TaggedObject;
  const bytes = Buffer.from(original.bytes);
  const offset = random.nextInt(bytes.length - 2);
  const end = fault === 'overwritten' ? Math.min(bytes.length, offset + 2 + random.nextInt(6000)) : offset;
  for (let index = offset; index < end; index++) bytes[index] ^= 1 + random.nextInt(255);
  if (fault === 'bit-flipped') bytes[offset] ^= 1 << random.nextInt(8);
  bucket.faultedObjects.set(name, original);
  if (fault === 'lost') bucket.objects.delete(name);
  else bucket.objects.set(name, { ...original, bytes: fault === 'truncated' ? bytes.subarray(0, offset) : bytes });
}

/** Restores the original content of every object in `bucket.faultedObjects`. */
export function revertObjectFaults(bucket: Bucket): void {
  for (const [name, original] of bucket.faultedObjects) bucket.objects.set(name, original);
  bucket.faultedObjects.clear();
}

export const isDocument = (name: string): boolean => name === MANIFEST_NAME || name.startsWith('catalog.');

/**
 * Whether `writer` can rewrite object `name` from local data. If `isRunning`, compacted segments and segments older
 * than the newest snapshot are excluded, because they may be evicted without another verification.
 */
export function isRepairable(name: string, writer: Machine, isRunning: boolean): boolean {
  const file = parseObjectName(name)?.file ?? name;
  if (isDocument(name)) return true;
  if (isRunning && isCompactedName(file)) return false;
  const firstPage = isRunning && file.endsWith('.log') ? (writer.storage.snapshots.retainedPages.at(-1) ?? 0) : 0;
  return writer.listFileNames('').includes(file) && parsePageNumber(file) >= firstPage;
}
