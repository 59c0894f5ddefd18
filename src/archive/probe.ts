// Fencing depends on conditional writes, and some object stores accept the headers and ignore them. Each condition is tested
// on a key of its own, whose writes are a second apart: Cloudflare R2 rejects more frequent writes to one key.
import { sleep } from '../base/clock.ts';
import { OperatorError } from '../base/errors.ts';
import type { ArchiveContext } from './archive-context.ts';
import { formatTag, KEY_WRITE_INTERVAL_MS, ObjectStoreError, type TagFormat } from './object-store.ts';

/**
 * The ETag formats to try, in order. Ceph RGW accepts only an unquoted ETag in If-Match. Each format is tried twice,
 * because a 409 response can reject a valid condition.
 */
const ATTEMPTS: readonly TagFormat[] = ['verbatim', 'unquoted', 'verbatim', 'unquoted'];
const STALE_TAG = `"${'0'.repeat(32)}"`;
const ORIGINAL = Buffer.from('original');
const REPLACEMENT = Buffer.from('replacement');

/**
 * Returns the format in which the object store accepts an ETag in If-Match. Throws unless the object store enforces
 * both If-Match and If-None-Match.
 */
export async function probeConditions(context: ArchiveContext): Promise<TagFormat> {
  for (const tagFormat of ATTEMPTS) if (await probeWithFormat(context, tagFormat)) return tagFormat;
  throw new ObjectStoreError(
    `${context.objectStore.url} rejected a write with a matching If-Match, with the ETag quoted and unquoted`,
  );
}

/** Returns false if the object store rejects a matching ETag in `tagFormat`. */
async function probeWithFormat(context: ArchiveContext, tagFormat: TagFormat): Promise<boolean> {
  const [isMatchAccepted, isStaleAccepted, isExistingReplaced] = await Promise.all([
    isReplacedWith(context, (tag) => formatTag(tag, tagFormat)),
    isReplacedWith(context, () => formatTag(STALE_TAG, tagFormat)),
    isReplacedWith(context, () => undefined),
  ]);
  if (!isStaleAccepted && !isExistingReplaced) return isMatchAccepted;
  throw new OperatorError(`${context.objectStore.url} ignores If-Match or If-None-Match, so it cannot fence a writer`);
}

/**
 * Creates an object, and tries to replace it on the condition that `getCondition` derives from its ETag. The result
 * is read from the object, because a write that took effect and was then retried is answered with 412.
 */
async function isReplacedWith(
  context: ArchiveContext,
  getCondition: (tag: string) => string | undefined,
): Promise<boolean> {
  const { objectStore, clock, randomBytes } = context;
  const name = `probe.${randomBytes(8).toString('hex')}.0`;
  const readProbeObject = async () => {
    const found = await objectStore.get(name);
    // A writer's orphan collector deletes the objects of a probe that outlasts the grace period.
    if (!found) throw new ObjectStoreError(`${objectStore.url}/${name} was deleted while it was in use`);
    return found;
  };
  try {
    await objectStore.put(name, ORIGINAL);
    const [{ tag }] = await Promise.all([readProbeObject(), sleep(clock, KEY_WRITE_INTERVAL_MS)]);
    await objectStore.putConditionally(name, REPLACEMENT, getCondition(tag));
    return REPLACEMENT.equals((await readProbeObject()).bytes);
  } finally {
    // Startup does not wait for the deletion. If it fails, the orphan collector deletes the object.
    clock.setTimeout(KEY_WRITE_INTERVAL_MS, () => void objectStore.remove(name).catch(() => undefined));
  }
}
