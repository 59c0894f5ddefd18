// A weight-balanced search tree. Subtree sizes serve both for balancing and for ranks in O(log n). `freeze` starts a
// new epoch, and nodes of older epochs are copied on write.

/** The balance parameters. (3, 2) is the only integer pair for which rotations preserve the invariant. */
const MAX_WEIGHT_RATIO = 3;
const SINGLE_ROTATION_BELOW = 2;

interface Node<T> {
  readonly epoch: number;
  item: T;
  left: Tree<T>;
  right: Tree<T>;
  size: number;
}

type Tree<T> = Node<T> | undefined;

const getSize = <T>(tree: Tree<T>): number => (tree ? tree.size : 0);
const getWeight = <T>(tree: Tree<T>): number => getSize(tree) + 1;

export class RankedTree<T> {
  private readonly compare: (a: T, b: T) => number;
  private root: Tree<T> = undefined;
  private epoch = 0;
  /** The item that the current `put` or `remove` removed. */
  private displaced: T | undefined = undefined;

  constructor(compare: (a: T, b: T) => number) {
    this.compare = compare;
  }

  get size(): number {
    return getSize(this.root);
  }

  /** Returns a read-only snapshot of the tree. */
  freeze(): RankedTree<T> {
    const view = new RankedTree(this.compare);
    view.root = this.root;
    this.epoch++;
    return view;
  }

  find(probe: T): T | undefined {
    for (let node = this.root; node;) {
      const order = this.compare(probe, node.item);
      if (order === 0) return node.item;
      node = order < 0 ? node.left : node.right;
    }
    return undefined;
  }

  /** Counts the items that satisfy `isBefore`, which must be true for a prefix of the order. */
  countWhile(isBefore: (item: T) => boolean): number {
    let count = 0;
    for (let node = this.root; node;) {
      const passes = isBefore(node.item);
      if (passes) count += getWeight(node.left);
      node = passes ? node.right : node.left;
    }
    return count;
  }

  /** Returns the items with ranks in [`start`, `end`). */
  slice(start: number, end: number): T[] {
    const items: T[] = [];
    const collectItems = (node: Tree<T>, firstRank: number): void => {
      if (!node) return;
      const rank = firstRank + getSize(node.left);
      if (start < rank) collectItems(node.left, firstRank);
      if (start <= rank && rank < end) items.push(node.item);
      if (rank + 1 < end) collectItems(node.right, rank + 1);
    };
    collectItems(this.root, 0);
    return items;
  }

  /** Inserts `item`, and returns the equal item that it replaces, if any. */
  put(item: T): T | undefined {
    this.displaced = undefined;
    this.root = this.insertIntoSubtree(this.root, item);
    return this.displaced;
  }

  /** Removes and returns the item that equals `probe`, if any. */
  remove(probe: T): T | undefined {
    this.displaced = undefined;
    this.root = this.removeFromSubtree(this.root, probe);
    return this.displaced;
  }

  private insertIntoSubtree(node: Tree<T>, item: T): Node<T> {
    if (!node) return { epoch: this.epoch, item, left: undefined, right: undefined, size: 1 };
    const order = this.compare(item, node.item);
    if (order < 0) return this.rebalanceNode(node, this.insertIntoSubtree(node.left, item), node.right);
    if (order > 0) return this.rebalanceNode(node, node.left, this.insertIntoSubtree(node.right, item));
    this.displaced = node.item;
    const replaced = this.setChildren(node, node.left, node.right);
    replaced.item = item;
    return replaced;
  }

  private removeFromSubtree(node: Tree<T>, probe: T): Tree<T> {
    if (!node) return undefined;
    const order = this.compare(probe, node.item);
    if (order < 0) return this.rebalanceNode(node, this.removeFromSubtree(node.left, probe), node.right);
    if (order > 0) return this.rebalanceNode(node, node.left, this.removeFromSubtree(node.right, probe));
    this.displaced = node.item;
    if (!node.right) return node.left;
    let successor = node.right;
    while (successor.left) successor = successor.left;
    return this.rebalanceNode(successor, node.left, this.removeFirst(node.right));
  }

  private removeFirst(node: Node<T>): Tree<T> {
    return node.left ? this.rebalanceNode(node, this.removeFirst(node.left), node.right) : node.right;
  }

  /** Like `setChildren`, but rotates if one insertion or removal has unbalanced `left` and `right`. */
  private rebalanceNode(parent: Node<T>, left: Tree<T>, right: Tree<T>): Node<T> {
    if (right && getWeight(right) > MAX_WEIGHT_RATIO * getWeight(left)) {
      const { left: inner, right: outer } = right;
      if (!inner || getWeight(inner) < SINGLE_ROTATION_BELOW * getWeight(outer))
        return this.setChildren(right, this.setChildren(parent, left, inner), outer);
      const newLeft = this.setChildren(parent, left, inner.left);
      return this.setChildren(inner, newLeft, this.setChildren(right, inner.right, outer));
    }
    if (left && getWeight(left) > MAX_WEIGHT_RATIO * getWeight(right)) {
      const { left: outer, right: inner } = left;
      if (!inner || getWeight(inner) < SINGLE_ROTATION_BELOW * getWeight(outer))
        return this.setChildren(left, outer, this.setChildren(parent, inner, right));
      const newLeft = this.setChildren(left, outer, inner.left);
      return this.setChildren(inner, newLeft, this.setChildren(parent, inner.right, right));
    }
    return this.setChildren(parent, left, right);
  }

  /** Returns a node with the item of `parent` and the children `left` and `right`. */
  private setChildren(parent: Node<T>, left: Tree<T>, right: Tree<T>): Node<T> {
    const size = getSize(left) + 1 + getSize(right);
    if (parent.epoch !== this.epoch) return { epoch: this.epoch, item: parent.item, left, right, size };
    parent.left = left;
    parent.right = right;
    parent.size = size;
    return parent;
  }
}
