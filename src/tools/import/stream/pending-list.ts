import { decodeValues } from '../../../client/decoder.ts';
import { compareStreamIds, getMinId } from '../../../client/stream-id.ts';
import { ignoreCommandError } from '../errors.ts';
import { hashParts } from '../fingerprint.ts';
import { MAX_PAGE_ITEMS } from '../limits.ts';
import { Pager } from '../pager.ts';
import type { RemoteKey } from '../type-importer.ts';
import { type IdRange, isEmptyRange } from './id-range.ts';

export interface PendingEntry {
  readonly id: string;
  /** Undefined if XNACK released the entry. */
  readonly owner: string | undefined;
  readonly deliveredAtMs: number;
  readonly deliveries: string;
}

interface PendingList {
  readonly key: RemoteKey;
  readonly group: string;
}

export function hashPendingEntry(group: string, { id, owner, deliveries }: PendingEntry): bigint {
  return owner === undefined
    ? hashParts('released', group, id, deliveries)
    : hashParts('row', group, id, deliveries, owner);
}

/** Yields slices that partition `range`, with one array of `rows` per list. Buffers at most one page per list. */
export async function* readPendingSlices(lists: readonly PendingList[], range: IdRange) {
  const cursors = lists.map((list) => new PendingCursor(list, range));
  for (let { after } = range; !isEmptyRange({ ...range, after });) {
    await Promise.all(cursors.map((cursor) => cursor.fetchPage()));
    const through = cursors.map(({ readThrough }) => readThrough).reduce(getMinId, range.through);
    yield { range: { after, through }, rows: cursors.map((cursor) => cursor.dequeueEntries(through)) };
    after = through;
  }
}

class PendingCursor {
  readThrough: string;
  private readonly list: PendingList;
  private readonly lastId: string;
  private readonly pager: Pager;
  private rows: PendingEntry[] = [];

  constructor(list: PendingList, { after, through }: IdRange) {
    this.list = list;
    this.readThrough = after;
    this.lastId = through;
    this.pager = new Pager(list.key, { firstCount: MAX_PAGE_ITEMS / 4 });
  }

  async fetchPage(): Promise<void> {
    const { list, readThrough, lastId } = this;
    if (this.rows.length > 0 || readThrough === lastId) return;
    const [time, page] = await Promise.all([
      list.key.server.call('TIME').catch(ignoreCommandError) as Promise<string[] | undefined>,
      this.pager.readPage((count) => ['XPENDING', list.key.name, list.group, `(${readThrough}`, lastId, count]),
    ]);
    const nowMs = time ? Number(time[0]) * 1000 + Math.floor(Number(time[1]) / 1000) : Date.now();
    this.rows = (decodeValues(page.bytes) as string[][]).map(([id, owner, idleMs, deliveries]) =>
      idleMs === '-1'
        ? { id, owner: undefined, deliveredAtMs: 0, deliveries }
        : { id, owner, deliveredAtMs: Math.max(0, nowMs - Number(idleMs)), deliveries },
    );
    this.readThrough = page.isLast ? lastId : this.rows[this.rows.length - 1].id;
  }

  dequeueEntries(last: string): PendingEntry[] {
    const endIndex = this.rows.findIndex(({ id }) => compareStreamIds(id, last) > 0);
    return this.rows.splice(0, endIndex < 0 ? this.rows.length : endIndex);
  }
}
