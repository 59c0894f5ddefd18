import type { PendingList } from '../../index/pending-list.ts';
import { RankedTree } from '../../index/ranked-tree.ts';
import { compareIds, type StreamId } from '../../index/stream-id.ts';
import type { Group } from './group.ts';

/** A group's lowest pending ID at or above the `minId` of an earlier `seek` call. */
interface Head {
  readonly id: StreamId;
  readonly group: Group;
}

/**
 * A forward-only cursor over the union of several groups' pending IDs, as a lazy k-way merge. Seeking consecutive IDs
 * that are pending in one group does not visit the other groups. The pending lists must not change while the cursor is
 * in use.
 */
export class PendingUnionCursor {
  private readonly heads = new RankedTree<Head>((a, b) => compareIds(a.id, b.id) || a.group.number - b.group.number);
  /** The pending list that matched the last seek, and usually contains the next ID too. */
  private lastMatch: PendingList | undefined = undefined;

  constructor(groups: Iterable<Group>, startId: StreamId) {
    for (const group of groups) this.insertHead(group, startId);
  }

  /** Returns the lowest pending ID of at least `minId`, which must not decrease between calls. */
  seek(minId: StreamId): StreamId | undefined {
    if (this.lastMatch?.find(minId)) return minId;
    for (let [head] = this.heads.slice(0, 1); head; [head] = this.heads.slice(0, 1)) {
      this.lastMatch = head.group.pending;
      if (compareIds(head.id, minId) >= 0) return head.id;
      this.heads.remove(head);
      this.insertHead(head.group, minId);
      if (this.lastMatch.find(minId)) return minId;
    }
    return undefined;
  }

  private insertHead(group: Group, minId: StreamId): void {
    if (group.pending.seek(minId)) this.heads.put({ id: group.pending.id, group });
  }
}
