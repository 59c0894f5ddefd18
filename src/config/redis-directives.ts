// The directives of Redis 6 to 8 and Valkey that are not settings here. All are listed, so that typos are detected.

/** A behaviour that is configurable in Redis and fixed in millrace. */
interface FixedBehaviour {
  /** The value that CONFIG GET returns for the directive. */
  readonly value?: string;
  /** Returns whether the directive value `text` requests the behaviour that millrace has. */
  isCompatible(text: string): boolean;
  /** A description of millrace's behaviour, for the warning or error about an incompatible value. */
  readonly difference: string;
  /** If true, an incompatible value is a startup error instead of a warning. */
  readonly isFatal?: boolean;
  readonly isLiveInRedis?: boolean;
}

function createFixedBehaviour(value: string, difference: string): FixedBehaviour {
  return { value, difference, isCompatible: (text) => text.toLowerCase() === value };
}

function markFatal(behaviour: FixedBehaviour): FixedBehaviour {
  return { ...behaviour, isFatal: true };
}

function markLive(behaviour: FixedBehaviour): FixedBehaviour {
  return { ...behaviour, isLiveInRedis: true };
}

function splitNames(list: string): string[] {
  return list.trim().split(/\s+/);
}

const NO_REPLICAS = "millrace does not support Redis's replication protocol";
const NOT_A_REPLICA = markFatal({
  ...createFixedBehaviour('', NO_REPLICAS),
  isCompatible: (text) => /^(no one)?$/i.test(text),
});
const NO_QUORUM = markLive(markFatal(createFixedBehaviour('0', NO_REPLICAS)));
/**
 * Matches the modules bundled with Redis 8, which only add commands and are safe to ignore. Any other module might
 * enforce access control.
 */
const BUNDLED_MODULE = /^(\S*\/)?(redisbloom|redisearch|rejson|redistimeseries)\.so( |$)/;

export const FIXED_DIRECTIVES: ReadonlyMap<string, FixedBehaviour> = new Map(
  Object.entries({
    'acl-pubsub-default': markLive(
      markFatal(createFixedBehaviour('resetchannels', 'a user has only the channels that its rules grant')),
    ),
    'cluster-enabled': markFatal(createFixedBehaviour('no', 'millrace has no cluster mode')),
    databases: markFatal({
      ...createFixedBehaviour('16', 'there are always 16 databases'),
      isCompatible: (text) => Number(text) <= 16,
    }),
    loadmodule: markFatal({ difference: 'millrace has no modules', isCompatible: (text) => BUNDLED_MODULE.test(text) }),
    'min-replicas-to-write': NO_QUORUM,
    'min-slaves-to-write': NO_QUORUM,
    'notify-keyspace-events': markLive(markFatal(createFixedBehaviour('', 'millrace publishes no keyspace events'))),
    replicaof: NOT_A_REPLICA,
    slaveof: NOT_A_REPLICA,
    'tls-auth-clients-user': markLive(
      markFatal(createFixedBehaviour('off', 'a certificate does not authenticate a user')),
    ),
    unixsocketgroup: markFatal(createFixedBehaviour('', "the socket has the daemon's group")),
    appendonly: markLive(createFixedBehaviour('yes', 'every write is logged')),
    daemonize: createFixedBehaviour('no', 'millrace stays in the foreground'),
    'hide-user-data-from-log': markLive(createFixedBehaviour('no', 'the log names streams that are corrupt')),
    'maxmemory-policy': markLive(
      createFixedBehaviour('noeviction', 'millrace never evicts, and rejects adds when it is full'),
    ),
    'rdma-port': createFixedBehaviour('0', 'millrace has no RDMA'),
    save: markLive({
      ...createFixedBehaviour('', 'snapshots are taken when the log needs them'),
      isCompatible: () => true,
    }),
    'syslog-enabled': createFixedBehaviour('no', 'the log goes to standard output or to logfile'),
  }),
);

/** Directives for Redis's internals or unsupported commands. CONFIG SET accepts and ignores them. */
export const TUNING_DIRECTIVES: ReadonlySet<string> = new Set(
  splitNames(`
    acllog-max-len active-defrag-cycle-max active-defrag-cycle-min active-defrag-cycle-us active-defrag-ignore-bytes
    active-defrag-max-scan-fields active-defrag-threshold-lower active-defrag-threshold-upper active-expire-effort
    activedefrag activerehashing aof-load-corrupt-tail-max-size aof-load-truncated aof-rewrite-incremental-fsync
    aof-timestamp-enabled aof-use-rdb-preamble array-slice-size array-sparse-kmax array-sparse-kmin
    auto-aof-rewrite-min-size auto-aof-rewrite-percentage busy-reply-threshold crash-log-enabled
    crash-memcheck-enabled dynamic-hz hash-max-listpack-entries hash-max-listpack-value hash-max-ziplist-entries
    hash-max-ziplist-value hll-sparse-max-bytes hz jemalloc-bg-thread key-memory-histograms
    latency-monitor-threshold latency-tracking latency-tracking-info-percentiles lazyfree-lazy-eviction
    lazyfree-lazy-expire lazyfree-lazy-server-del lazyfree-lazy-user-del lazyfree-lazy-user-flush lfu-decay-time
    lfu-log-factor list-compress-depth list-max-listpack-size list-max-ziplist-entries list-max-ziplist-size
    list-max-ziplist-value lookahead lua-replicate-commands lua-time-limit max-new-connections-per-cycle
    max-new-tls-connections-per-cycle maxmemory-eviction-tenacity maxmemory-samples no-appendfsync-on-rewrite
    prefetch-batch-max-size rdb-del-sync-files rdb-save-incremental-fsync rdb-version-check rdbcompression
    sanitize-dump-payload set-max-intset-entries set-max-listpack-entries set-max-listpack-value
    stop-writes-on-bgsave-error stream-node-max-bytes stream-node-max-entries tls-session-cache-size
    tracking-table-max-keys vset-force-single-threaded-execution zset-max-listpack-entries zset-max-listpack-value
    zset-max-ziplist-entries zset-max-ziplist-value
  `),
);

/** Directives for Redis's files, process, buffers, replicas and cluster. CONFIG SET rejects them. */
const INERT_DIRECTIVES: ReadonlySet<string> = new Set(
  splitNames(`
    always-show-logo aof-rewrite-cpulist aof_rewrite_cpulist appenddirname appendfilename availability-zone
    bgsave-cpulist bgsave_cpulist bind-source-addr bio-cpulist bio_cpulist client-output-buffer-limit
    client-query-buffer-limit cluster-allow-pubsubshard-when-down cluster-allow-reads-when-down
    cluster-allow-replica-migration cluster-announce-bus-port cluster-announce-client-ipv4
    cluster-announce-client-ipv6 cluster-announce-client-port cluster-announce-client-tls-port
    cluster-announce-hostname cluster-announce-human-nodename cluster-announce-ip cluster-announce-port
    cluster-announce-tls-port cluster-blacklist-ttl cluster-compatibility-sample-ratio cluster-config-file
    cluster-config-save-behavior cluster-databases cluster-link-sendbuf-limit cluster-manual-failover-timeout
    cluster-migration-barrier cluster-node-timeout cluster-port cluster-preferred-endpoint-type
    cluster-replica-no-failover cluster-replica-validity-factor cluster-require-full-coverage
    cluster-slave-no-failover cluster-slave-validity-factor cluster-slot-migration-handoff-max-lag-bytes
    cluster-slot-migration-log-max-len cluster-slot-migration-write-pause-timeout cluster-slot-stats-enabled
    commandlog-execution-slower-than commandlog-large-reply-max-len commandlog-large-request-max-len
    commandlog-reply-larger-than commandlog-request-larger-than commandlog-slow-execution-max-len dbfilename
    disable-thp dual-channel-replication-enabled enable-debug-command enable-module-command
    enable-protected-configs extended-redis-compatibility gopher-enabled hash-seed ignore-warnings import-mode
    io-threads io-threads-do-reads locale-collate log-format log-timestamp-format masterauth masteruser
    maxmemory-clients min-replicas-max-lag min-slaves-max-lag mptcp oom-score-adj oom-score-adj-values primaryauth
    primaryuser proc-title-template propagation-error-behavior rdbchecksum rdma-bind rdma-completion-vector
    rdma-rx-size repl-backlog-size repl-backlog-ttl repl-disable-tcp-nodelay repl-diskless-load repl-diskless-sync
    repl-diskless-sync-delay repl-diskless-sync-max-replicas repl-mptcp repl-ping-replica-period
    repl-ping-slave-period repl-timeout replica-announce-ip replica-announce-port replica-announced
    replica-full-sync-buffer-limit replica-ignore-disk-write-errors replica-ignore-maxmemory replica-lazy-flush
    replica-priority replica-read-only replica-serve-stale-data server-cpulist server_cpulist set-proc-title
    shutdown-on-sigint shutdown-on-sigterm shutdown-timeout slave-announce-ip slave-announce-port
    slave-ignore-maxmemory slave-lazy-flush slave-priority slave-read-only slave-serve-stale-data
    slot-migration-max-failover-repl-bytes slowlog-entry-max-argc slowlog-entry-max-string-len socket-mark-id
    syslog-facility syslog-ident tls-auto-reload-interval tls-client-cert-file tls-client-key-file
    tls-client-key-file-pass tls-cluster tls-replication tls-session-cache-timeout
  `),
);

export const REDIS_DIRECTIVES: ReadonlySet<string> = new Set([
  ...FIXED_DIRECTIVES.keys(),
  ...TUNING_DIRECTIVES,
  ...INERT_DIRECTIVES,
]);
