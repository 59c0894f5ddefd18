import { MIB } from '../../base/limits.ts';

/** The number of keys copied concurrently. Each worker needs its own target connection for WATCH. */
export const WORKER_COUNT = 16;
/** The size in bytes to which a page of reply items is truncated. A page keeps at least one item. */
export const PAGE_BYTES = MIB;
/** The first page is small, because the item size is unknown and a server buffers the whole reply. */
export const FIRST_PAGE_ITEMS = 16;
export const PAGE_GROWTH = 8;
/** The maximum item count of a page. Reading that many items blocks the source for a few milliseconds. */
export const MAX_PAGE_ITEMS = 4096;
export const KEYS_PER_SCAN = 1000;
/** The number of passes after which a key is reported as still changing. */
export const MAX_PASSES = 3;
/** Delivery times within this tolerance count as equal, because they are derived from idle times and are inexact. */
export const DELIVERY_TOLERANCE_MS = 250;
export const PROGRESS_INTERVAL_MS = 1000;
