import type { Command } from '../../../client/encoder.ts';
import { DivergenceError } from '../errors.ts';
import { DELIVERY_TOLERANCE_MS } from '../limits.ts';
import type { SyncPass } from '../type-importer.ts';
import { checkEntriesExist } from './entries.ts';
import type { IdRange } from './id-range.ts';
import { hashPendingEntry, type PendingEntry, readPendingSlices } from './pending-list.ts';
import type { StreamCopy } from './stream-info.ts';

/** The consumer that owns released entries on a target without XNACK. Their delivery time is 0. */
export const RELEASED_ENTRY_CONSUMER = 'millrace-released';

interface Update {
  readonly row: PendingEntry;
  readonly targetRow: PendingEntry | undefined;
}

/**
 * Syncs the pending entries of `group` in `range`. `createConsumers` must create any `owners` that the target lacks.
 */
export async function syncPendingEntries(
  { source, targetHasXnack }: SyncPass,
  target: StreamCopy,
  group: string,
  range: IdRange,
  createConsumers: (owners: Set<string>) => Promise<void>,
): Promise<void> {
  const lists = [source, target.key].map((key) => ({ key, group }));
  for await (const { rows } of readPendingSlices(lists, range)) {
    const sourceRows = targetHasXnack
      ? rows[0]
      : rows[0].map((row) => ({ ...row, owner: row.owner ?? RELEASED_ENTRY_CONSUMER }));
    await createConsumers(new Set(sourceRows.flatMap(({ owner }) => owner ?? [])));
    const acknowledged = new Map(rows[1].map((row) => [row.id, row]));
    const updates: Update[] = [];
    for (const row of sourceRows) {
      const targetRow = acknowledged.get(row.id);
      acknowledged.delete(row.id);
      const isRedelivered = !targetRow || row.deliveredAtMs > targetRow.deliveredAtMs + DELIVERY_TOLERANCE_MS;
      if (isRedelivered || !hasSameDeliveryState(row, targetRow)) updates.push({ row, targetRow });
    }
    await writeUpdates(target, group, await filterApplicableUpdates(target, updates), [...acknowledged.values()]);
  }
}

function hasSameDeliveryState(a: PendingEntry, b: PendingEntry): boolean {
  return a.owner === b.owner && a.deliveries === b.deliveries;
}

/** Omits updates of deleted entries, because XCLAIM would remove the entries from the pending list. */
async function filterApplicableUpdates({ key }: StreamCopy, updates: readonly Update[]): Promise<Update[]> {
  const ids = updates.map(({ row }) => row.id);
  const hasEntry = await checkEntriesExist(key, ids);
  return updates.filter(({ row, targetRow }, index) => {
    if (hasEntry[index] || (targetRow && row.owner === undefined)) return true;
    if (targetRow && hasSameDeliveryState(row, targetRow)) return false;
    throw new DivergenceError();
  });
}

/**
 * Groups adjacent `updates` with the same owner, delivery count and delivery time, so that one command applies them.
 */
function groupUpdates(updates: readonly Update[]) {
  const runs: { row: PendingEntry; ids: string[] }[] = [];
  for (const { row } of updates) {
    const run = runs.at(-1);
    if (run && hasSameDeliveryState(run.row, row) && run.row.deliveredAtMs === row.deliveredAtMs) run.ids.push(row.id);
    else runs.push({ row, ids: [row.id] });
  }
  return runs;
}

function writeUpdates(target: StreamCopy, group: string, updates: Update[], acknowledged: PendingEntry[]) {
  const { key } = target;
  const commands = groupUpdates(updates).map(({ row: { owner, deliveredAtMs, deliveries }, ids }): Command => {
    const options = ['RETRYCOUNT', deliveries, 'FORCE'];
    return owner === undefined
      ? ['XNACK', key.name, group, 'FAIL', 'IDS', ids.length, ...ids, ...options]
      : ['XCLAIM', key.name, group, owner, 0, ...ids, 'TIME', deliveredAtMs, ...options, 'JUSTID'];
  });
  if (acknowledged.length > 0) commands.push(['XACK', key.name, group, ...acknowledged.map(({ id }) => id)]);
  const changed = [...acknowledged, ...updates.flatMap(({ row, targetRow }) => (targetRow ? [row, targetRow] : [row]))];
  const digestDelta = changed.reduce((sum, row) => sum ^ hashPendingEntry(group, row), 0n);
  return target.applyGroupChange(commands, digestDelta);
}
