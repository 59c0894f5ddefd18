// libuv reads `UV_THREADPOOL_SIZE` when its pool is first used, which a dependency does while it loads. This module is
// therefore the daemon's first import, and is bundled separately.
import { CONCURRENT_DISK_READS } from '../base/tuning.ts';

/**
 * The number of libuv pool threads in addition to `CONCURRENT_DISK_READS`, so that reads for replies cannot delay log
 * writes and background jobs.
 */
const RESERVED_THREAD_COUNT = 4;

process.env.UV_THREADPOOL_SIZE ??= String(CONCURRENT_DISK_READS + RESERVED_THREAD_COUNT);
