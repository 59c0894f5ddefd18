// Checks that a stream stays within its limits, drops only entries that its rules allow, and counts the drops.
import { formatId, type Id } from '../model.ts';
import type { AuditInterval } from './audit.ts';
import { assertInRange, assertThat, computeDelta, filterByKind } from './operation-records.ts';
import type { Retention } from './view.ts';

const hasSizeEviction = ({ maxlen, maxbytes, whenfull }: Retention): boolean => !whenfull && !!(maxlen ?? maxbytes);

export function auditRetention(interval: AuditInterval, ids: ReadonlySet<Id>): void {
  const { stream, before, after, records, expectedState, elapsedMs } = interval;
  const { key, retention, entries } = after;
  const rules = [before.retention, ...filterByKind(records, 'retain').map((record) => record.retention)];
  const added = computeDelta('entries-added', before, after);
  // WHENFULL REFUSE does not trim a stream that exceeded its limits when the rule was set.
  if (!retention.whenfull || (rules.length === 1 && added > 0)) {
    assertInRange(`the length of ${key}`, entries.size, 0, retention.maxlen ?? Infinity);
    assertInRange(`the size of ${key}`, Number(after.stats.bytes), 0, retention.maxbytes ?? Infinity);
  }

  const removedCount = before.entries.size + added - entries.size;
  const dropped = computeDelta('dropped', before, after);
  const hasOtherRemoval = rules.some(({ acked }) => acked) || filterByKind(records, 'trim').length > 0;
  const canDrop = rules.some((rule) => hasSizeEviction(rule) || rule.maxage);
  const minDropped = hasOtherRemoval ? 0 : removedCount;
  assertInRange(`the dropped delta of ${key}`, dropped, minDropped, canDrop ? removedCount : 0);
  const missed = after.groups.map((group, index) => computeDelta('missed', before.groups[index], group));
  const totalMissed = missed.reduce((sum, count) => sum + count);
  const unacknowledged = computeDelta('dropped-unfinished', before, after);
  const maxUnacknowledged = Math.min(dropped, totalMissed);
  assertInRange(`the dropped-unfinished delta of ${key}`, unacknowledged, Math.max(0, ...missed), maxUnacknowledged);

  if (hasOtherRemoval) return;
  if (rules.length === 1 && dropped > 0 && !retention.maxbytes && !retention.maxage)
    assertThat(entries.size === retention.maxlen, `${key} dropped more than MAXLEN requires`);
  const [firstId = Infinity] = entries.keys();
  const minAgeMs = Math.min(...rules.map(({ maxage }) => maxage ?? Infinity));
  for (const id of ids) {
    if (entries.has(id)) continue;
    const isOld = expectedState.ages.canHaveExpired(expectedState.getPayloadNumber(stream, id), minAgeMs, elapsedMs);
    assertThat(id < firstId && (isOld || rules.some(hasSizeEviction)), `${key} dropped ${formatId(id)} too early`);
  }
}
