// Scheduling constants, each with its reason. Size limits and settings are in `limits.ts`.

/**
 * The maximum time for which one client or background job runs before it yields, which bounds the latency of other
 * clients.
 */
export const TIME_SLICE_MS = 2;

/** The maximum number of concurrent disk reads for replies. One reply uses at most half of this limit. */
export const CONCURRENT_DISK_READS = 8;

/** The delay after a job's step fails with an I/O error. Limits the rate of log messages from a failing disk. */
export const JOB_RETRY_DELAY_MS = 5000;

/** The delay between two steps of each background job. `BackgroundJob.wake` starts a step sooner. */
export const JOB_INTERVALS_MS = {
  /** This interval is also the resolution of the log writer's traffic statistics. */
  logWriterTick: 100,
  /**
   * A command deletes an expired key when it accesses it, so this interval bounds only how long other expired keys use
   * memory.
   */
  expiry: 100,
  /**
   * The job is also woken at each broker task's deadline, so this interval only bounds how long a wall-clock jump goes
   * undetected.
   */
  broker: 100,
  /**
   * Checking whether a snapshot is due only compares counters, so the interval can be short. At maximum write
   * throughput, a segment fills within a few intervals.
   */
  snapshot: 100,
  /**
   * Checking whether compaction is due only compares counters. A longer interval would delay the deletion of dead
   * segments.
   */
  compaction: 100,
  /** Each step calls `statfs` once. This interval bounds how long another process's disk usage goes undetected. */
  capacity: 200,
  /** Each step counts the entries in corrupt ranges. Only statistics use the count, so a delay is harmless. */
  corruptionCount: 500,
  /** This interval delays the first pass until after startup. `scrubBytesPerSecond` limits the rate of each pass. */
  scrub: 2000,
  /** Each step checks every client. This interval is the resolution of `stalledReplyMs` and `idleClientSeconds`. */
  clientTimeouts: 1000,
  /** This interval adds to the archive's upload period of one second, so it must be much shorter than one second. */
  archiveUpload: 50,
  /** A delayed snapshot upload affects only recovery time, not durability. */
  snapshotUpload: 1000,
  /** A write that needs disk space wakes the job, so this interval does not delay writes. */
  eviction: 250,
  /** A step sends no request unless a listing or a verification is due. */
  archiveVerification: 500,
  /** This interval is the resolution of `archiveGraceMs`, the retention time of an unreferenced object. */
  orphanCollection: 500,
  /** This interval is the resolution of a cached block's TTL. */
  blockCacheExpiry: 1000,
  /** Each step requests the manifest once. This interval adds to a standby's replication lag. */
  archivePoll: 250,
};

export type JobName = keyof typeof JOB_INTERVALS_MS;
