import { KIB, MIB } from '../../base/limits.ts';

export const LIMITS = {
  busyStreams: 3,
  producersPerStream: 2,
  workersPerStream: 2,
  maxPipelineDepth: 16,
  maxReadCount: 200,
  /** The largest payload spans several disk pages, so that its write can be torn. */
  maxPayloadBytes: 20 * KIB,
  /** The stream length after each round's XTRIM. The low-rate stream reaches it after hundreds of rounds. */
  retainedEntries: 3000,
  /** Producers pause at this stream length, which bounds a round's memory and check time. */
  maxStreamLength: 50_000,
  /** A fault is injected only after this many adds, deliveries and acknowledgements are confirmed. */
  minOperationCount: 100,
  /** `maxLoadMs` exceeds 1 s, so that `appendfsync everysec` syncs part of a round. */
  minLoadMs: 50,
  maxLoadMs: 1200,
  /** Timeouts for the server to detect the full disk, and to accept adds again. */
  fullDiskMs: 3000,
  resumeMs: 15_000,
  /** Large enough for Redis's 64 MB AOF plus a rewrite, or for millrace's segments plus its space reserve. */
  imageBytes: 512 * MIB,
  entriesPerPage: 1000,
  /** The number of bytes read from the end of the server's output. */
  outputBytes: 16 * KIB,
  examplesPerKind: 3,
} as const;
