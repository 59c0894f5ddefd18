import { Queue } from '../base/queue.ts';

interface RequesterState<T> {
  readonly items: Queue<T>;
  runningCount: number;
}

/**
 * A queue that serves its requesters in rotation, so that a requester with many items does not delay the other
 * requesters.
 */
export class FairQueue<T extends { readonly requester: object }> {
  private readonly maxRunningPerRequester: number;
  /** The state of each requester, ordered from least to most recently served. */
  private readonly requesters = new Map<object, RequesterState<T>>();

  constructor(maxRunningPerRequester: number) {
    this.maxRunningPerRequester = maxRunningPerRequester;
  }

  push(item: T): void {
    this.requesters
      .getOrInsertComputed(item.requester, () => ({ items: new Queue(), runningCount: 0 }))
      .items.push(item);
  }

  /** Removes the next item, which counts as running until `finishItem`. Returns undefined if none may start. */
  startItem(): T | undefined {
    for (const [requester, state] of this.requesters) {
      const item = state.items.first;
      if (!item || state.runningCount >= this.maxRunningPerRequester) continue;
      state.items.removeFirst();
      state.runningCount++;
      this.requesters.delete(requester);
      this.requesters.set(requester, state);
      return item;
    }
    return undefined;
  }

  finishItem({ requester }: T): void {
    const state = this.requesters.get(requester) as RequesterState<T>;
    if (--state.runningCount === 0 && !state.items.first) this.requesters.delete(requester);
  }
}
