// Returns freed memory to the kernel with `malloc_trim`. glibc automatically returns only the top of its heap, but the
// freed buffers of compaction and snapshots lie between long-lived index leaves. These buffers total about 70 MB after
// a burst of writes.
import koffi from 'koffi';

const CHECK_INTERVAL_MS = 3000;
/**
 * The maximum event loop utilization at which a trim runs, because a trim blocks allocations for tens of milliseconds.
 */
const MAX_IDLE_UTILIZATION = 0.05;
/**
 * The number of `malloc_trim` calls per idle period. Several are needed, because V8 frees buffers in garbage
 * collections that start up to 30 s after the last activity.
 */
const TRIMS_PER_IDLE_PERIOD = 15;

/** Calls `malloc_trim` periodically while the event loop is idle. Has no effect unless the C library is glibc. */
export function trimMemoryWhenIdle(): void {
  const trimHeap = findMallocTrim();
  let [previous, remainingTrims] = [performance.eventLoopUtilization(), TRIMS_PER_IDLE_PERIOD];
  const checkUtilization = (): void => {
    const { utilization } = performance.eventLoopUtilization(previous);
    previous = performance.eventLoopUtilization();
    if (utilization > MAX_IDLE_UTILIZATION) remainingTrims = TRIMS_PER_IDLE_PERIOD;
    else if (remainingTrims-- > 0) trimHeap?.async(0, () => undefined);
  };
  if (trimHeap) setInterval(checkUtilization, CHECK_INTERVAL_MS).unref();
}

function findMallocTrim() {
  try {
    return koffi.load(null).func('int malloc_trim(size_t padding)');
  } catch {
    return undefined;
  }
}
