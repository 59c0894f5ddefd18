// A key's digest is the XOR of the hashes of its elements, such as pending entries. The digest after a change is the
// old digest XOR the hashes of the removed and added elements.
import { xxh64 } from '@node-rs/xxhash';

export const NO_EXPIRY = '-1';

export interface Fingerprint {
  /** The reply to TYPE. */
  readonly type: string;
  readonly digest: bigint;
  /** Unix time in milliseconds, or `NO_EXPIRY`. */
  readonly expiresAt: string;
}

export const ABSENT: Fingerprint = { type: 'none', digest: 0n, expiresAt: NO_EXPIRY };

export function hashParts(...parts: readonly (string | number | bigint)[]): bigint {
  let text = '';
  for (const part of parts) text += `${String(part).length}:${part}`;
  return xxh64(text);
}

export function formatFingerprint({ type, digest, expiresAt }: Fingerprint): string {
  return `${type} ${digest.toString(36)} ${expiresAt}`;
}

export function hasExpired(text: string): boolean {
  const expiresAt = text.split(' ')[2];
  return expiresAt !== NO_EXPIRY && Number(expiresAt) <= Date.now();
}
