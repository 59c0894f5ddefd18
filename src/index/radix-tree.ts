// A path-compressed radix tree over the 32 hexadecimal digits of an ID. Each leaf contains the IDs from its key up to
// the next leaf's key. Branches store subtree totals, so a rank costs O(depth), and a trim drops entire subtrees.
//
// `freeze` returns a snapshot in O(1) by starting a new epoch. Nodes of older epochs are copied on write.
import { compareIds, ID_DIGITS, type StreamId } from './stream-id.ts';

/** Subtree totals, which reflect each leaf at its last `put`. */
interface Totals {
  count: number;
  /** The total size of the entry payloads in the log. */
  bytes: number;
  /** The memory used by packed records. */
  packedBytes: number;
  /** A lower bound of the delivery times of the pending rows in the subtree. */
  earliestMs: number;
}

export interface Leaf extends Readonly<Totals> {
  readonly key: StreamId;
  readonly epoch: number;
}

type Node<L extends Leaf> = L | Branch<L>;

class Branch<L extends Leaf> implements Totals {
  count = 0;
  bytes = 0;
  packedBytes = 0;
  earliestMs = 0;
  leafCount = 0;
  branchCount = 0;
  /** All keys in the subtree share the first `depth` digits of `key`. */
  readonly key: StreamId;
  readonly depth: number;
  readonly epoch: number;
  /** Bit d is set if there is a child for digit d. */
  digits: number;
  readonly children: Node<L>[];

  constructor(key: StreamId, depth: number, epoch: number, digits: number, children: Node<L>[]) {
    this.key = key;
    this.depth = depth;
    this.epoch = epoch;
    this.digits = digits;
    this.children = children;
  }

  /** Counts the children whose keys are all below `id`. */
  countChildrenBelow(id: StreamId): number {
    if (id.countSharedDigits(this.key) < this.depth) return compareIds(id, this.key) < 0 ? 0 : this.children.length;
    return this.getSlot(id);
  }

  /** As `countChildrenBelow`, for an `id` that shares this branch's prefix. */
  getSlot(id: StreamId): number {
    return countBits(this.digits & ((1 << id.getDigit(this.depth)) - 1));
  }

  /** Whether `id` shares this branch's prefix, and a child exists for the next digit of `id`. */
  hasPathTo(id: StreamId): boolean {
    return id.countSharedDigits(this.key) >= this.depth && (this.digits & (1 << id.getDigit(this.depth))) !== 0;
  }

  /** Returns this branch with updated totals, or its only child if it has fewer than two. */
  recomputeTotals(): Node<L> | undefined {
    if (this.children.length < 2) return this.children[0];
    let count = 0;
    let bytes = 0;
    let packedBytes = 0;
    let earliestMs = Infinity;
    this.leafCount = 0;
    this.branchCount = 1;
    for (const child of this.children) {
      this.leafCount += child instanceof Branch ? child.leafCount : 1;
      this.branchCount += child instanceof Branch ? child.branchCount : 0;
      count += child.count;
      bytes += child.bytes;
      packedBytes += child.packedBytes;
      earliestMs = Math.min(earliestMs, child.earliestMs);
    }
    this.count = count;
    this.bytes = bytes;
    this.packedBytes = packedBytes;
    this.earliestMs = earliestMs;
    return this;
  }
}

const EMPTY_TOTALS: Totals = { count: 0, bytes: 0, packedBytes: 0, earliestMs: Infinity };

export class RadixTree<L extends Leaf> {
  /** A leaf of this epoch may be changed in place. */
  epoch = 0;
  private root: Node<L> | undefined = undefined;

  /** Builds a tree from `sortedLeaves`, which must all have epoch 0. */
  static of<L extends Leaf>(sortedLeaves: readonly L[]): RadixTree<L> {
    const tree = new RadixTree<L>();
    tree.root = buildSubtree(sortedLeaves, 0, sortedLeaves.length);
    return tree;
  }

  get totals(): Readonly<Totals> {
    return this.root ?? EMPTY_TOTALS;
  }

  get leafCount(): number {
    return this.root instanceof Branch ? this.root.leafCount : Number(this.root !== undefined);
  }

  get branchCount(): number {
    return this.root instanceof Branch ? this.root.branchCount : 0;
  }

  /** Returns a read-only snapshot of the tree. */
  freeze(): RadixTree<L> {
    const view = new RadixTree<L>();
    view.root = this.root;
    this.epoch++;
    return view;
  }

  getFirst(): L | undefined {
    return findFirstLeaf(this.root);
  }

  getLast(): L | undefined {
    return findLastLeaf(this.root);
  }

  /** The leaf with the greatest key that is at most `id`. */
  findFloor(id: StreamId): L | undefined {
    let below: Node<L> | undefined;
    let node = this.root;
    while (node instanceof Branch) {
      const slot = node.countChildrenBelow(id);
      if (slot > 0) below = node.children[slot - 1];
      node = node.hasPathTo(id) ? node.children[slot] : undefined;
    }
    return node && compareIds(node.key, id) <= 0 ? node : findLastLeaf(below);
  }

  /** The first leaf with a key above `id` and an `earliestMs` of at most `latestMs`. */
  findAfter(id: StreamId, latestMs = Infinity): L | undefined {
    return this.root && findFirstAfter(this.root, id, latestMs);
  }

  /** Visits subtrees in `earliestMs` order. `shouldVisit` receives each subtree's `earliestMs` and lowest key. */
  visitEarliestFirst(shouldVisit: (earliestMs: number, key: StreamId) => boolean, visitLeaf: (leaf: L) => void): void {
    const visitNode = (node: Node<L>): void => {
      if (!shouldVisit(node.earliestMs, (findFirstLeaf(node) as L).key)) return;
      if (node instanceof Branch) node.children.toSorted((a, b) => a.earliestMs - b.earliestMs || 0).forEach(visitNode);
      else visitLeaf(node);
    };
    if (this.root) visitNode(this.root);
  }

  /** The sum of `count` over the leaves with a key below `key`. */
  countBelow(key: StreamId): number {
    let count = 0;
    let node = this.root;
    while (node instanceof Branch) {
      const slot = node.countChildrenBelow(key);
      for (let below = 0; below < slot; below++) count += node.children[below].count;
      node = node.hasPathTo(key) ? node.children[slot] : undefined;
    }
    return node && compareIds(node.key, key) < 0 ? count + node.count : count;
  }

  /** Returns the leaf that contains the item at the zero-based `rank`, and the item's rank in that leaf. */
  findByRank(rank: number): [L, number] {
    let remaining = rank;
    let node = this.root as Node<L>;
    while (node instanceof Branch) {
      let slot = 0;
      while (remaining >= node.children[slot].count) remaining -= node.children[slot++].count;
      node = node.children[slot];
    }
    return [node, remaining];
  }

  /** Adds `leaf`, or replaces the leaf with its key. Also call this after changing a leaf's totals. */
  put(leaf: L): void {
    this.root = this.root ? this.insertIntoSubtree(this.root, leaf) : leaf;
  }

  /** Adds the deltas to the totals of each ancestor of the leaf with `key`. That leaf must be of the current epoch. */
  adjustTotals(key: StreamId, count: number, bytes: number, packedBytes: number): void {
    for (let node = this.root; node instanceof Branch; node = node.children[node.getSlot(key)]) {
      node.count += count;
      node.bytes += bytes;
      node.packedBytes += packedBytes;
    }
  }

  /** `leaf` must be in the tree. */
  remove(leaf: L): void {
    this.root = this.removeFromSubtree(this.root as Node<L>, leaf.key);
  }

  removeBelow(key: StreamId): void {
    this.root = this.root && this.removeBelowInSubtree(this.root, key);
  }

  *iterateLeaves(): Generator<L> {
    for (let leaf = this.getFirst(); leaf; leaf = this.findAfter(leaf.key)) yield leaf;
  }

  private insertIntoSubtree(node: Node<L>, leaf: L): Node<L> {
    const shared = leaf.key.countSharedDigits(node.key);
    if (shared < (node instanceof Branch ? node.depth : ID_DIGITS)) {
      const digits = (1 << leaf.key.getDigit(shared)) | (1 << node.key.getDigit(shared));
      const children = compareIds(leaf.key, node.key) < 0 ? [leaf, node] : [node, leaf];
      return new Branch(leaf.key, shared, this.epoch, digits, children).recomputeTotals() as Node<L>;
    }
    if (!(node instanceof Branch)) return leaf;
    const branch = this.getWritableBranch(node);
    const slot = branch.countChildrenBelow(leaf.key);
    if (branch.hasPathTo(leaf.key)) branch.children[slot] = this.insertIntoSubtree(branch.children[slot], leaf);
    else branch.children.splice(slot, 0, leaf);
    branch.digits |= 1 << leaf.key.getDigit(branch.depth);
    return branch.recomputeTotals() as Node<L>;
  }

  private removeFromSubtree(node: Node<L>, key: StreamId): Node<L> | undefined {
    if (!(node instanceof Branch)) return undefined;
    const branch = this.getWritableBranch(node);
    const slot = branch.countChildrenBelow(key);
    return replaceChild(branch, slot, key, this.removeFromSubtree(branch.children[slot], key));
  }

  private removeBelowInSubtree(node: Node<L>, key: StreamId): Node<L> | undefined {
    if (!(node instanceof Branch)) return compareIds(node.key, key) < 0 ? undefined : node;
    const branch = this.getWritableBranch(node);
    for (let below = branch.countChildrenBelow(key); below > 0; below--) {
      branch.children.shift();
      branch.digits &= branch.digits - 1;
    }
    if (!branch.hasPathTo(key)) return branch.recomputeTotals();
    return replaceChild(branch, 0, key, this.removeBelowInSubtree(branch.children[0], key));
  }

  private getWritableBranch(branch: Branch<L>): Branch<L> {
    if (branch.epoch === this.epoch) return branch;
    return new Branch(branch.key, branch.depth, this.epoch, branch.digits, [...branch.children]);
  }
}

function buildSubtree<L extends Leaf>(leaves: readonly L[], start: number, end: number): Node<L> | undefined {
  if (end - start < 2) return leaves[start];
  const { key } = leaves[start];
  const branch = new Branch<L>(key, key.countSharedDigits(leaves[end - 1].key), 0, 0, []);
  for (let groupStart = start, next = start; groupStart < end; groupStart = next) {
    const digit = leaves[groupStart].key.getDigit(branch.depth);
    while (next < end && leaves[next].key.getDigit(branch.depth) === digit) next++;
    branch.digits |= 1 << digit;
    branch.children.push(buildSubtree(leaves, groupStart, next) as Node<L>);
  }
  return branch.recomputeTotals();
}

function replaceChild<L extends Leaf>(
  branch: Branch<L>,
  slot: number,
  key: StreamId,
  child: Node<L> | undefined,
): Node<L> | undefined {
  if (child) {
    branch.children[slot] = child;
  } else {
    branch.children.splice(slot, 1);
    branch.digits &= ~(1 << key.getDigit(branch.depth));
  }
  return branch.recomputeTotals();
}

function findFirstAfter<L extends Leaf>(node: Node<L>, id: StreamId, latestMs: number): L | undefined {
  if (node.earliestMs > latestMs) return undefined;
  if (!(node instanceof Branch)) return compareIds(node.key, id) > 0 ? node : undefined;
  for (let slot = node.countChildrenBelow(id); slot < node.children.length; slot++) {
    const found = findFirstAfter(node.children[slot], id, latestMs);
    if (found) return found;
  }
  return undefined;
}

function findFirstLeaf<L extends Leaf>(root: Node<L> | undefined): L | undefined {
  let node = root;
  while (node instanceof Branch) node = node.children[0];
  return node;
}

function findLastLeaf<L extends Leaf>(root: Node<L> | undefined): L | undefined {
  let node = root;
  while (node instanceof Branch) node = node.children[node.children.length - 1];
  return node;
}

/** Counts the set bits in `bits`, which must be below 2^16. */
function countBits(bits: number): number {
  const pairs = bits - ((bits >> 1) & 0x5555);
  const nibbles = (pairs & 0x3333) + ((pairs >> 2) & 0x3333);
  const bytes = (nibbles + (nibbles >> 4)) & 0x0f0f;
  return (bytes + (bytes >> 8)) & 0x1f;
}
