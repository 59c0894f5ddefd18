import { machine, release, totalmem, type } from 'node:os';
import { KIB } from '../../base/limits.ts';
import { toBytes } from '../../base/text.ts';
import { defineCommand } from '../../execution/command.ts';
import { replyWithStrings } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Services, Session, SessionCommand } from '../../execution/session.ts';
import type { StorageStats } from '../../storage/storage.ts';

/** The emulated Redis version. Clients use it for feature detection. */
export const REDIS_VERSION = '8.8.0';

type InfoFields = Record<string, string | number | undefined>;

const SECTIONS: Record<string, (services: Services, stats: StorageStats) => InfoFields> = {
  Server({ version, settings, statistics, storage }) {
    const uptimeSeconds = Math.max(0, Math.floor((storage.store.nowMs - statistics.startedAtMs) / 1000));
    return {
      redis_version: REDIS_VERSION,
      millrace_version: version,
      redis_mode: 'standalone',
      os: `${type()} ${release()} ${machine()}`,
      node_version: process.versions.node,
      process_id: process.pid,
      run_id: statistics.runId,
      tcp_port: settings.get('port'),
      server_time_usec: storage.store.nowMs * 1000,
      uptime_in_seconds: uptimeSeconds,
      uptime_in_days: Math.floor(uptimeSeconds / 86_400),
    };
  },
  Clients: ({ statistics, blockedReads, subscribers, watches, limits }) => ({
    connected_clients: statistics.connectedClients,
    maxclients: limits.clients,
    blocked_clients: blockedReads.count,
    pubsub_clients: subscribers.sessionCount,
    watching_clients: watches.count,
  }),
  Memory: ({ statistics, limits }, stats) => ({
    ...formatSizeFields('used_memory', stats.memoryBytes),
    ...formatSizeFields('used_memory_rss', process.memoryUsage.rss()),
    ...formatSizeFields('total_system_memory', totalmem()),
    // `maxmemory` reports only a configured limit: Debezium stops writing near a nonzero `maxmemory`, because it
    // assumes that entries stay in memory.
    ...formatSizeFields('maxmemory', limits.configuredMaxMemoryBytes),
    ...formatSizeFields('maxmemory_effective', toFiniteOrZero(limits.maxMemoryBytes)),
    maxmemory_policy: 'noeviction',
    mem_clients_normal: statistics.clientBufferBytes,
    mem_log_cache: stats.cacheBytes,
    stream_entries: stats.entryCount,
    pending_entries: stats.pendingEntryCount,
  }),
  Persistence: ({ settings, limits }, stats) => ({
    loading: 0,
    rdb_bgsave_in_progress: Number(stats.isSnapshotInProgress),
    rdb_last_save_time: Math.floor(stats.lastSnapshotAtMs / 1000),
    rdb_last_bgsave_status: stats.hasSnapshotFailed ? 'err' : 'ok',
    rdb_saves: stats.snapshotCount,
    aof_enabled: 1,
    aof_rewrite_in_progress: Number(stats.isSnapshotInProgress),
    aof_last_bgrewrite_status: stats.hasSnapshotFailed ? 'err' : 'ok',
    // The status is always `ok`, because a failed log write stops the daemon.
    aof_last_write_status: 'ok',
    aof_current_size: stats.logBytes,
    aof_buffer_length: stats.unwrittenBytes,
    appendfsync: settings.get('appendfsync'),
    refusing_entries: stats.exhaustedResource ?? 'no',
    disk_used_bytes: stats.diskUsedBytes,
    disk_reserve_bytes: stats.diskReserveBytes,
    max_disk: toFiniteOrZero(limits.maxDiskBytes),
    local_max: toFiniteOrZero(limits.localMaxBytes),
    live_entry_bytes: stats.liveEntryBytes,
    reclaimed_bytes: stats.reclaimedBytes,
    log_segments: stats.segmentCount,
    log_bytes: stats.logBytes,
    log_bytes_since_snapshot: stats.bytesSinceSnapshot,
    log_commits: stats.commitCount,
    log_cut_bytes: stats.truncatedBytes,
    compacted_segments: stats.compactedSegmentCount,
    compacted_bytes: stats.compactedBytes,
    compression_ratio: stats.compressionRatio.toFixed(2),
    compaction_backlog_bytes: stats.compactionBacklogBytes,
    compaction_written_bytes: stats.compactionWrittenBytes,
    damaged_pages: stats.corruptPageCount,
    damaged_entries: stats.corruptEntryCount,
    corrected_bit_errors: stats.correctedBitErrorCount,
    rebuilt_pages: stats.rebuiltPageCount,
    scrub_passes: stats.scrubPassCount,
  }),
  Stats: ({ statistics, table, subscribers }, stats) => ({
    total_connections_received: statistics.connectionsReceived,
    total_commands_processed: table.all.reduce((sum, { calls }) => sum + calls, 0),
    total_net_input_bytes: statistics.receivedBytes,
    total_net_output_bytes: statistics.sentBytes,
    total_entries_added: stats.addedEntryCount,
    total_entries_read: statistics.entriesRead,
    rejected_connections: statistics.connectionsRejected,
    expired_keys: stats.expiredKeyCount,
    evicted_keys: 0,
    keyspace_hits: statistics.keyHits,
    keyspace_misses: statistics.keyMisses,
    pubsub_channels: subscribers.channel.size,
    pubsub_patterns: subscribers.pattern.size,
    pubsubshard_channels: subscribers.shard.size,
    acl_access_denied_auth: statistics.denials.password,
    acl_access_denied_cmd: statistics.denials.command,
    acl_access_denied_key: statistics.denials.key,
    acl_access_denied_channel: statistics.denials.channel,
    acl_access_denied_db: statistics.denials.database,
    total_error_replies: [...statistics.errors.values()].reduce((sum, count) => sum + count, 0),
  }),
  Replication: ({ storage }) => ({ role: storage.store.readOnlyReason ? 'slave' : 'master', connected_slaves: 0 }),
  Archive({ archive }) {
    if (!archive) return { archive_enabled: 0 };
    const status = archive.getStatus();
    return {
      archive_enabled: 1,
      archive_role: status.role,
      archive_status: status.error === undefined ? 'ok' : 'failing',
      archive_epoch: status.epoch,
      archive_lag_bytes: status.lagBytes,
      archive_lag_seconds: (status.lagMs / 1000).toFixed(1),
      archive_bytes: status.bytes,
      archive_evicted_bytes: status.evictedBytes,
      archive_uploaded_bytes: status.uploadedBytes,
      archive_downloaded_bytes: status.downloadedBytes,
      archive_repaired_objects: status.repairedObjectCount,
      archive_last_error: toBytes(status.error ?? ''),
    };
  },
  CPU() {
    const { system, user } = process.cpuUsage();
    return { used_cpu_sys: (system / 1e6).toFixed(6), used_cpu_user: (user / 1e6).toFixed(6) };
  },
  Commandstats: ({ table }) =>
    Object.fromEntries(
      table.all
        .filter(({ calls, rejectedCalls }) => calls + rejectedCalls > 0)
        .map(({ command, calls, microseconds, rejectedCalls, failedCalls }) => [
          `cmdstat_${command.name}`,
          `calls=${calls},usec=${Math.round(microseconds)},usec_per_call=${(microseconds / (calls || 1)).toFixed(2)},` +
            `rejected_calls=${rejectedCalls},failed_calls=${failedCalls}`,
        ]),
    ),
  Errorstats: ({ statistics }) =>
    Object.fromEntries([...statistics.errors].map(([code, count]) => [`errorstat_${code}`, `count=${count}`])),
  Cluster: () => ({ cluster_enabled: 0 }),
  Keyspace({ storage: { store }, limits }) {
    const fields: InfoFields = {};
    for (let database = 0; database < limits.databases; database++) {
      const { size, expiries } = store.getDatabase(database);
      const meanMs = BigInt(Math.round(expiries.estimateMeanTtlMs(store.nowMs)));
      if (size > 0) fields[`db${database}`] = `keys=${size},expires=${expiries.size},avg_ttl=${meanMs}`;
    }
    return fields;
  },
};

function formatSizeFields(name: string, bytes: number): InfoFields {
  const power = Math.max(0, Math.floor(Math.log2(bytes) / 10));
  const human = power === 0 ? `${bytes}B` : `${(bytes / KIB ** power).toFixed(2)}${'BKMGTPE'[power]}`;
  return { [name]: bytes, [`${name}_human`]: human };
}

/** Redis reports an unlimited value as 0. */
function toFiniteOrZero(limit: number): number {
  return Number.isFinite(limit) ? limit : 0;
}

function handleInfo(request: Request, { services, reply }: Session): void {
  const requested = Array.from({ length: request.count - 1 }, (_, index) => request.getKeyword(index + 1));
  const includesAll = requested.includes('all') || requested.includes('everything');
  const includesDefault = requested.length === 0 || requested.includes('default');
  const stats = services.storage.getStats();
  const sections = Object.entries(SECTIONS)
    .filter(
      ([title]) =>
        includesAll || requested.includes(title.toLowerCase()) || (includesDefault && title !== 'Commandstats'),
    )
    .map(([title, getFields]) => {
      const lines = Object.entries(getFields(services, stats)).map(([name, value]) => `${name}:${value}\r\n`);
      return `# ${title}\r\n${lines.join('')}`;
    });
  reply.writeVerbatim(sections.join('\r\n'));
}

function handleTime(_request: Request, { reply, store: { nowMs } }: Session): void {
  replyWithStrings(reply, [String(Math.floor(nowMs / 1000)), String((nowMs % 1000) * 1000)]);
}

export const INFO_COMMANDS: SessionCommand[] = [
  defineCommand('info', -1, [], handleInfo, { help: ['[<section> ...]', 'Return server information and statistics.'] }),
  defineCommand('time', 1, ['fast'], handleTime, { help: ['', "Return the daemon's time."] }),
];
