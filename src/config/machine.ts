import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import { DEFAULT_LIMITS, type Limits, MIB } from '../base/limits.ts';

/** The memory used by the Node runtime, V8's young generation and the daemon's fixed buffers. */
const RUNTIME_BYTES = 96 * MIB;
/** The file descriptors reserved for Node, the listeners, files being written and TLS connections being rejected. */
const OTHER_DESCRIPTORS = 48;
/** The upper bound of `limits.openSegments`, which corresponds to 256 GB in segments of 32 MB. */
const MAX_OPEN_SEGMENTS = 8192;
/** Kernel memory that counts toward a container's limit: socket buffers and the page cache. */
const KERNEL_BYTES = 80 * MIB;
const MIN_SHARED_BYTES = 16 * MIB;
/** The maximum part of V8's `heap_size_limit` that is the young generation, which cannot hold long-lived state. */
const MAX_YOUNG_GENERATION_BYTES = 96 * MIB;
/**
 * The old-generation heap bytes needed per byte of `maxmemory`. The factor exceeds 1 to leave space for pending
 * entries, snapshot copies and garbage.
 */
const HEAP_BYTES_PER_STATE_BYTE = 2;
const OLD_GENERATION_OPTION = /^--max[-_]old[-_]space[-_]size=(\d+)$/;
const MAX_STATE_SHARE_OF_MEMORY = 3 / 4;

/** Returns the total memory of this machine or container, in bytes. */
export function getSystemMemoryBytes(): number {
  return Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
}

/** A lower bound on V8's `--max-old-space-size` in this process. */
export function getOldGenerationLimitBytes(): number {
  const heapLimitBytes = getHeapStatistics().heap_size_limit;
  const estimatedBytes = Math.max(heapLimitBytes - MAX_YOUNG_GENERATION_BYTES, heapLimitBytes / 2);
  // An explicit --max-old-space-size can be below half of `heapLimitBytes`, in which case `estimatedBytes` is too high.
  const explicitMib = listNodeOptions()
    .flatMap((option) => OLD_GENERATION_OPTION.exec(option)?.[1] ?? [])
    .at(-1);
  return Math.min(estimatedBytes, Number(explicitMib) * MIB || Number.POSITIVE_INFINITY);
}

/** Returns Node's options, from lowest to highest precedence. */
export function listNodeOptions(): string[] {
  return [...(process.env.NODE_OPTIONS ?? '').split(' '), ...process.execArgv];
}

/** The `--max-old-space-size` with which `getMaxMemoryForHeap` is at least `maxMemoryBytes`. */
export function computeHeapBytes(maxMemoryBytes: number): number {
  return HEAP_BYTES_PER_STATE_BYTE * maxMemoryBytes + MAX_YOUNG_GENERATION_BYTES;
}

/** The largest `maxmemory` that this process's heap can hold. */
export function getMaxMemoryForHeap(): number {
  return Math.floor(getOldGenerationLimitBytes() / HEAP_BYTES_PER_STATE_BYTE);
}

/** The largest `maxmemory` that this machine or container can hold, with any heap limit. */
export function getMaxMemoryForSystem(): number {
  return Math.floor(Math.max(MIN_SHARED_BYTES, getSystemMemoryBytes() - RUNTIME_BYTES) * MAX_STATE_SHARE_OF_MEMORY);
}

/** Returns the maximum `cache-size`: the memory that remains after the default `maxmemory` and client buffer limits. */
export function getMaxCacheBytes(): number {
  return Math.floor(Math.max(MIN_SHARED_BYTES, getSystemMemoryBytes() - RUNTIME_BYTES) / 2);
}

/**
 * Returns the default limits, lowered to fit the system memory. The fractions leave headroom for uncollected garbage
 * and for temporary copies of a large entry.
 */
export function computeMachineLimits(): Limits {
  const memoryBytes = getSystemMemoryBytes();
  const computeShare = (fraction: number, maxBytes: number, reservedBytes = RUNTIME_BYTES): number =>
    Math.floor(Math.min(maxBytes, Math.max(MIN_SHARED_BYTES, memoryBytes - reservedBytes) * fraction));
  return {
    ...DEFAULT_LIMITS,
    maxMemoryBytes: computeShare(1 / 4, getMaxMemoryForHeap()),
    allClientsBufferBytes: computeShare(1 / 4, DEFAULT_LIMITS.allClientsBufferBytes, RUNTIME_BYTES + KERNEL_BYTES),
    clientBufferBytes: computeShare(1 / 4, DEFAULT_LIMITS.clientBufferBytes, RUNTIME_BYTES + KERNEL_BYTES),
    cacheBytes: computeShare(1 / 12, DEFAULT_LIMITS.cacheBytes),
    entryBytes: computeShare(1 / 14, DEFAULT_LIMITS.entryBytes, RUNTIME_BYTES + KERNEL_BYTES),
    httpBodyBytes: computeShare(1 / 64, DEFAULT_LIMITS.httpBodyBytes),
    httpPageBytes: computeShare(1 / 64, DEFAULT_LIMITS.httpPageBytes),
    segmentBytes: computeShare(1 / 12, DEFAULT_LIMITS.segmentBytes),
    unwrittenBytes: computeShare(1 / 64, DEFAULT_LIMITS.unwrittenBytes),
  };
}

export type ProcessLimits = ReturnType<typeof computeProcessLimits>;

/**
 * Returns the upper bounds of `maxclients` and `maxmemory`, and the number of file descriptors reserved for segments.
 */
export function computeProcessLimits() {
  const report = process.report.getReport() as { userLimits?: { open_files?: { soft: number | 'unlimited' } } };
  const soft = report.userLimits?.open_files?.soft;
  const descriptors = typeof soft === 'number' ? soft : Number.POSITIVE_INFINITY;
  const minOpenSegments = Math.min(DEFAULT_LIMITS.openSegments, Math.ceil(descriptors / 16));
  const spareDescriptors = descriptors - DEFAULT_LIMITS.clients - OTHER_DESCRIPTORS;
  const openSegments = Math.max(minOpenSegments, Math.min(MAX_OPEN_SEGMENTS, Math.floor(spareDescriptors / 4)));
  return {
    openSegments,
    maxClients: Math.max(1, descriptors - openSegments - OTHER_DESCRIPTORS),
    maxMemoryBytes: Math.min(getMaxMemoryForHeap(), getMaxMemoryForSystem()),
  };
}
