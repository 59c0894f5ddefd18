import { type EncodedCommands, encodeCommands } from '../../../client/encoder.ts';
import { compareStreamIds } from '../../../client/stream-id.ts';
import { DivergenceError } from '../errors.ts';
import type { Page } from '../pager.ts';
import type { RemoteKey, SyncPass } from '../type-importer.ts';
import {
  createPage,
  createPlaceholder,
  type Entry,
  type EntryPage,
  encodeAdds,
  getLastId,
  readEntryPages,
  splitEntries,
} from './entries.ts';
import { readGroups } from './groups.ts';
import type { IdRange } from './id-range.ts';
import { readPendingSlices } from './pending-list.ts';
import type { StreamCopy, StreamInfo } from './stream-info.ts';

interface Batch {
  readonly page: Page;
  readonly adds: EncodedCommands;
  /** The number of entries, excluding placeholders. */
  readonly entryCount: number;
}

/** Appends the missing entries. The next page is fetched and sent while the target commits the current one. */
export async function appendEntries({ source, report }: SyncPass, target: StreamCopy, sourceInfo: StreamInfo) {
  const range = { after: target.counters.lastId, through: sourceInfo.lastId };
  let pendingWrite: Promise<void> | undefined;
  try {
    for await (const batch of readBatches(source, sourceInfo, range)) {
      target.copy.queueCommands(batch.adds);
      await pendingWrite;
      pendingWrite = writeBatch(target, batch).then(() => {
        report.entryCount += batch.entryCount;
      });
      // The next iteration or the `finally` block awaits `pendingWrite` and rethrows its error.
      pendingWrite.catch(() => {});
    }
  } finally {
    await Promise.all([pendingWrite, target.copy.discardQueued()]);
  }
}

/** Appends `page`, and verifies it with XRANGE. */
async function writeBatch(target: StreamCopy, { page, adds }: Batch): Promise<void> {
  const { key, copy } = target;
  const { length, entriesAdded, lastId: after } = target.counters;
  const lastId = getLastId(page);
  const [, stored] = await Promise.all([
    target.applyChange(adds, { length: length + adds.count, entriesAdded: entriesAdded + BigInt(adds.count), lastId }),
    key.server.send([encodeCommands([['XRANGE', key.name, `(${after}`, lastId]])]),
  ]);
  if (!stored.bytes.equals(page.bytes)) throw new DivergenceError();
  copy.verifiedId = lastId;
}

async function* readBatches(source: RemoteKey, sourceInfo: StreamInfo, range: IdRange): AsyncGenerator<Batch> {
  for await (const entries of readEntryPages(source, range)) {
    let entryCount = entries.ends.length;
    for await (const page of sourceInfo.groupCount > 0 ? insertPlaceholders(source, entries) : [entries]) {
      if (page.ends.length === 0) continue;
      yield { page, adds: encodeAdds(source.name, page), entryCount };
      entryCount = 0;
    }
  }
}

/**
 * Inserts into `page` a placeholder for each pending ID whose entry was deleted, because XCLAIM needs an existing
 * entry. The pending lists are read after `page`, so `page` contains any entry of its range that is delivered later.
 */
async function* insertPlaceholders(source: RemoteKey, page: EntryPage): AsyncGenerator<Page> {
  const groups = await readGroups(source);
  const lists = groups.filter(({ pendingCount }) => pendingCount > 0).map(({ name }) => ({ key: source, group: name }));
  let unsent: Entry[] | undefined;
  let isUnchanged = true;
  for await (const { range, rows } of readPendingSlices(lists, page.range)) {
    const deletedIds = new Set(rows.flat().map(({ id }) => id));
    if (deletedIds.size === 0) continue;
    unsent ??= splitEntries(page);
    for (const { id } of unsent) deletedIds.delete(id);
    if (deletedIds.size === 0) continue;
    const lastIndex = unsent.findLastIndex(({ id }) => compareStreamIds(id, range.through) <= 0);
    const entries = [...unsent.splice(0, lastIndex + 1), ...[...deletedIds].map(createPlaceholder)];
    yield createPage(entries.sort((a, b) => compareStreamIds(a.id, b.id)));
    isUnchanged = false;
  }
  yield isUnchanged ? page : createPage(unsent ?? []);
}
