export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** The default value of every limit. Settings override some of them, and tests reduce others. */
export const DEFAULT_LIMITS = {
  /**
   * The maximum size of one argument, or of all fields of an entry. An entry is copied synchronously, so this also
   * bounds how long the copy blocks the event loop.
   */
  entryBytes: 64 * MIB,
  /** The maximum argument count. About ten times `defaultDeliveries`, so that one XACK can list all IDs of one read. */
  argumentsPerCommand: 1024 * 1024,
  /** The maximum size of an inline command, as in Redis. */
  inlineBytes: 64 * KIB,
  /** The maximum length of a key, group or consumer name. Unlike entries, names are held in memory. */
  nameBytes: 64 * KIB,
  /**
   * The maximum length of a channel name. V8 hashes a string of 16 KB or more by its length alone, so such names would
   * collide.
   */
  channelBytes: 8 * KIB,
  clients: 10_000,
  databases: 16,
  /**
   * The maximum total size of one client's unparsed input, queued commands and unsent replies. It fits a million
   * commands of 500 bytes.
   */
  clientBufferBytes: 512 * MIB,
  /** The maximum buffered bytes of all clients. Above this limit, the client with the most buffered bytes is closed. */
  allClientsBufferBytes: GIB,
  /** A client's commands pause while this many reply bytes are unsent. */
  unsentReplyBytes: MIB,
  /** A subscriber with this many unsent bytes is disconnected, as in Redis, because publishers get no backpressure. */
  subscriberBufferBytes: 32 * MIB,
  /** Limits both the input buffer and the reply buffer of an unauthenticated client. */
  unauthenticatedBytes: 4 * KIB,
  /** The maximum size of one socket write. */
  replyChunkBytes: 256 * KIB,
  /** The timeout for a client to read a reply. An unread reply pins the segments that contain its entries. */
  stalledReplyMs: 300_000,
  /** The timeout for sending remaining replies at shutdown. */
  stopGraceMs: 5_000,
  /** The maximum number of keys in one XREAD or XREADGROUP. */
  streamsPerRead: 100_000,
  /**
   * The maximum length of a glob pattern. The worst-case cost of a match is the pattern length times the name length.
   */
  patternBytes: KIB,
  /**
   * The maximum cost of one PUBLISH, about 0.1 s: pattern length times channel length, summed over the patterns whose
   * literal prefix matches the channel.
   */
  patternStepsPerPublish: 8_000_000,
  /**
   * The budget of glob matching steps for one search, about 20 ms. SCAN returns early after this many steps. A search
   * fails if it uses this many steps beyond the allowance that `glob.ts` adds for each name.
   */
  patternStepsPerSearch: 2_000_000,
  /**
   * The maximum number of pending entries that one XREADGROUP without COUNT, history read or XAUTOCLAIM creates or
   * updates.
   */
  defaultDeliveries: 100_000,
  /** The default IDMP retention time and record count per producer. XCFGSET overrides both. */
  idempotencySeconds: 100,
  idempotentAddsPerProducer: 100,
  /** The minimum duration of a command that SLOWLOG records. A negative value disables SLOWLOG. */
  slowCommandMicroseconds: 10_000,
  slowLogEntries: 128,
  /** The time after which an idle client that is not blocked is disconnected. 0 disables the timeout. */
  idleClientSeconds: 0,
  /**
   * The maximum size and entry count of an HTTP body. A body is parsed and executed synchronously, so both bound how
   * long it blocks the event loop.
   */
  httpBodyBytes: 8 * MIB,
  httpBatchEntries: 100_000,
  /** The maximum nesting depth of arrays and objects in an HTTP body. */
  httpNesting: 64,
  /** The maximum size of the HTTP request line and headers, which are read before authentication. */
  httpHeaderBytes: 32 * KIB,
  /** The timeouts for receiving the headers and the complete request. */
  httpHeadersMs: 10_000,
  httpRequestMs: 60_000,
  /**
   * The HTTP keep-alive timeout. It exceeds the usual 60 s idle timeout of load balancers, so that the load balancer
   * closes an idle connection before the daemon does.
   */
  httpIdleMs: 72_000,
  /** The maximum number of HTTP requests that await a response on one connection. */
  httpPipelinedRequests: 256,
  /**
   * The maximum entry count and size of one page of an HTTP response. `httpPageBytes` does not apply to a consumer
   * group read.
   */
  httpPageEntries: 10_000,
  httpPageBytes: 4 * MIB,
  /** The maximum duration of an HTTP long poll, which is less than half of `stalledReplyMs`. */
  httpWaitMs: 120_000,
  /**
   * The heartbeat interval of an idle Server-Sent Events response. Proxies close a connection that is idle for about a
   * minute.
   */
  httpHeartbeatMs: 15_000,
  /** The maximum number of groups that /metrics reports. The groups with the highest lag are selected. */
  metricsGroups: 1000,
  /**
   * The size at which the log starts a new segment. A smaller size reclaims space sooner, but each new segment costs
   * four syncs.
   */
  segmentBytes: 32 * MIB,
  /**
   * The minimum number of segments written between snapshots under load. Segments written since the second newest
   * snapshot cannot be deleted.
   */
  segmentsPerSnapshot: 1,
  /**
   * The age at which entries are compacted. The delay lets a queue or a capped stream delete most entries before they
   * are copied.
   */
  compactionDelayMs: 20_000,
  /** Commands pause while this many bytes are unwritten, so a slow disk cannot fill memory. */
  unwrittenBytes: 8 * MIB,
  /** A batch of at least this size is written on the thread pool, without waiting for the sync in progress. */
  largeBatchBytes: 128 * KIB,
  /**
   * Smaller batches preallocate the commit log. The zeros are synced concurrently with commits, which is safe only where
   * the kernel reports a failed writeback to every descriptor.
   */
  preallocatingBatchBytes: process.platform === 'linux' ? 48 * KIB : 0,
  /** A write or sync may block the event loop only while its recent latency is below this. */
  inlineIoThresholdMs: 1,
  /**
   * The maximum number of pages that one event loop iteration reads synchronously from the kernel's page cache, which
   * takes 2 to 5 ms. 0 disables these reads.
   */
  inlineReadPages: 512,
  /** The size of the cache of verified log pages and block tables, which is separate from the kernel's page cache. */
  cacheBytes: 64 * MIB,
  /** The maximum number of segments open for reading. The daemon raises this limit as far as `ulimit -n` allows. */
  openSegments: 64,
  /**
   * The maximum memory for keys, the index and pending entries. The daemon derives the default from the available
   * memory.
   */
  maxMemoryBytes: Infinity,
  /** `maxmemory` as the operator set it, or 0 if `maxMemoryBytes` is the default. */
  configuredMaxMemoryBytes: 0,
  /** The maximum total size of the data directory. */
  maxDiskBytes: Infinity,
  /** The size of the data directory above which local copies of archived segments are evicted. */
  localMaxBytes: Infinity,
  /**
   * The time for which an object is retained after its removal from the manifest, because a standby may still read it.
   */
  archiveGraceMs: 30_000,
  /** The maximum size of an archive object. An upload is buffered in memory, and retried in full. */
  archivePartBytes: 8 * MIB,
  /** The maximum number of catalog changes that the manifest lists. Above this count, a new catalog is written. */
  archiveManifestFiles: 128,
  /** The work units per time slice of a background job, about 1 ms. One unit is the cost of reading one index entry. */
  workPerSlice: 20_000,
  /** The scrubber's read rate, which uses about 1% of a core and verifies a terabyte per day. */
  scrubBytesPerSecond: 16 * MIB,
};

/** CONFIG SET mutates the daemon's single `Limits` object, so callers must not cache its values. */
export type Limits = typeof DEFAULT_LIMITS;
