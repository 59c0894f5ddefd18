// Entries are never decoded. An entry in a reply is
//
//   *2  $15 1700000000000-0  *4  $1 a $1 1 $1 b $1 2
//       \------ ID -------/      \---- fields ----/
//
// and XADD takes the same ID and the same fields, byte for byte, after a different header.

import { type EncodedCommands, encodeCommands, formatCommand } from '../../../client/encoder.ts';
import { findNextLine, parseLength } from '../../../client/scanner.ts';
import { compareStreamIds, getPreviousId } from '../../../client/stream-id.ts';
import { type Page, Pager } from '../pager.ts';
import type { RemoteKey } from '../type-importer.ts';
import { type IdRange, isEmptyRange } from './id-range.ts';

const PAIR_HEADER = '*2\r\n';

/** A page that contains every entry in `range`. */
export interface EntryPage extends Page {
  readonly range: IdRange;
}

export interface Entry {
  readonly id: string;
  readonly bytes: Buffer;
}

function getEntryId({ bytes, ends }: Page, index: number): string {
  const header = (ends[index - 1] ?? 0) + PAIR_HEADER.length;
  const start = findNextLine(bytes, header);
  return bytes.toString('latin1', start, start + parseLength(bytes, header));
}

export function getLastId(page: Page): string {
  return getEntryId(page, page.ends.length - 1);
}

export function splitEntries(page: Page): Entry[] {
  const { bytes, ends } = page;
  return ends.map((end, index) => ({ id: getEntryId(page, index), bytes: bytes.subarray(ends[index - 1] ?? 0, end) }));
}

export function createPage(entries: readonly Entry[]): Page {
  let end = 0;
  const ends = entries.map(({ bytes }) => {
    end += bytes.length;
    return end;
  });
  return { bytes: Buffer.concat(entries.map(({ bytes }) => bytes)), ends };
}

export function createPlaceholder(id: string): Entry {
  return { id, bytes: Buffer.from(formatCommand([id], 1) + formatCommand(['deleted', ''])) };
}

/** Yields pages whose ranges partition `range`. The last page may be empty. */
export async function* readEntryPages(
  key: RemoteKey,
  range: IdRange,
  { isBackwards = false, firstCount }: { isBackwards?: boolean; firstCount?: number } = {},
): AsyncGenerator<EntryPage> {
  const pager = new Pager(key, { firstCount });
  for (let remainingRange = range; !isEmptyRange(remainingRange);) {
    const { after, through } = remainingRange;
    const command = isBackwards
      ? ['XREVRANGE', key.name, through, `(${after}`]
      : ['XRANGE', key.name, `(${after}`, through];
    const page = await pager.readPage((count) => [...command, 'COUNT', count]);
    if (page.isLast) return yield { ...page, range: remainingRange };
    const boundaryId = isBackwards ? getPreviousId(getLastId(page)) : getLastId(page);
    const lower = { after, through: boundaryId };
    const upper = { after: boundaryId, through };
    yield { ...page, range: isBackwards ? upper : lower };
    remainingRange = isBackwards ? lower : upper;
  }
}

/** Returns whether each of the ascending `ids` exists. Reads one page, then each ID beyond that page individually. */
export async function checkEntriesExist(key: RemoteKey, ids: readonly string[]): Promise<boolean[]> {
  if (ids.length === 0) return [];
  const span = { after: getPreviousId(ids[0]), through: ids[ids.length - 1] };
  const page: EntryPage = (await readEntryPages(key, span, { firstCount: ids.length }).next()).value;
  const returnedIds = new Set(page.ends.map((_, index) => getEntryId(page, index)));
  const hasEntry = async (id: string) =>
    (await key.server.send([encodeCommands([['XRANGE', key.name, id, id]])])).bytes.length > 0;
  return Promise.all(
    ids.map((id) => (compareStreamIds(id, page.range.through) <= 0 ? returnedIds.has(id) : hasEntry(id))),
  );
}

export function encodeAdds(name: string, { bytes, ends }: Page): EncodedCommands {
  const encodeHeader = (fields: number) => Buffer.from(formatCommand(['XADD', name], fields + 1), 'latin1');
  // `bytes.length` is an upper bound on an entry's field count.
  const reservedBytes = ends.length * encodeHeader(bytes.length).length;
  // Copy the page to the end of `out` and move slices forward: copyWithin is much faster than Buffer.copy.
  const out = Buffer.allocUnsafe(reservedBytes + bytes.length);
  bytes.copy(out, reservedBytes);
  let header = encodeHeader(0);
  let headerFields = 0;
  let filledBytes = 0;
  let start = 0;
  for (const end of ends) {
    const id = start + PAIR_HEADER.length;
    const fieldsHeader = findNextLine(bytes, id) + parseLength(bytes, id) + 2;
    const fields = findNextLine(bytes, fieldsHeader);
    const fieldCount = parseLength(bytes, fieldsHeader);
    if (fieldCount !== headerFields) header = encodeHeader(fieldCount);
    headerFields = fieldCount;
    out.set(header, filledBytes);
    filledBytes += header.length;
    out.copyWithin(filledBytes, reservedBytes + id, reservedBytes + fieldsHeader);
    filledBytes += fieldsHeader - id;
    out.copyWithin(filledBytes, reservedBytes + fields, reservedBytes + end);
    filledBytes += end - fields;
    start = end;
  }
  return { bytes: out.subarray(0, filledBytes), count: ends.length };
}
