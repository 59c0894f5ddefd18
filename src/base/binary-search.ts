/** Returns the index of the last item whose key is at most `key`, or -1. `items` must be sorted by `getKey`. */
export function findFloorIndex<T>(items: readonly T[], key: number, getKey: (item: T) => number): number {
  let low = 0;
  let high = items.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (getKey(items[middle]) <= key) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
