/**
 * Runs `task` for each item, with at most `concurrency` calls in progress. If a call fails, awaits the calls in
 * progress and rethrows the error.
 */
export async function forEachConcurrently<T>(
  items: readonly T[],
  concurrency: number,
  task: (item: T) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  let nextIndex = 0;
  const runWorker = async (): Promise<void> => {
    while (nextIndex < items.length && failures.length === 0)
      await task(items[nextIndex++]).catch((error) => failures.push(error));
  };
  await Promise.all(Array.from({ length: concurrency }, runWorker));
  if (failures.length > 0) throw failures[0];
}

/** Runs tasks sequentially. A failure does not affect later tasks. */
export class SerialQueue {
  private lastTask: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const result = this.lastTask.then(task);
    this.lastTask = result.catch(() => undefined);
    return result;
  }
}
