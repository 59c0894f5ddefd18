import type { Services, Session } from '../../../execution/session.ts';
import type { StorageStats } from '../../../storage/storage.ts';
import { formatCounter, formatGauge, formatHistogram } from './metric.ts';
import { collectStreamMetrics } from './streams.ts';

export async function collectMetrics(session: Session, maxGroups: number): Promise<string[]> {
  const { services } = session;
  const groups = maxGroups > 0 ? await collectStreamMetrics(session, maxGroups) : [];
  const stats = services.storage.getStats();
  return [
    ...collectProcessMetrics(services),
    ...collectTrafficMetrics(services, stats),
    ...collectStorageMetrics(services, stats),
    ...collectArchiveMetrics(services),
    ...groups,
  ];
}

function collectProcessMetrics({ version, statistics, settings }: Services): string[] {
  const { system, user } = process.cpuUsage();
  const labels = { version, appendfsync: settings.get('appendfsync') ?? '' };
  return [
    formatGauge('info', 'Version and fsync policy', [{ value: 1, labels }]),
    formatGauge('start_time_seconds', 'Start time, as a Unix timestamp', statistics.startedAtMs / 1000),
    formatCounter('cpu_seconds', 'CPU time', (system + user) / 1e6),
    formatGauge('resident_memory_bytes', 'Resident set size', process.memoryUsage.rss()),
  ];
}

function collectTrafficMetrics({ statistics, table, timer, blockedReads }: Services, stats: StorageStats): string[] {
  const commands = table.all.filter(({ calls }) => calls > 0);
  const callCounts = commands.map(({ command, calls }) => ({ value: calls, labels: { command: command.name } }));
  const durations = commands.map(({ microseconds }, index) => ({ ...callCounts[index], value: microseconds / 1e6 }));
  const errors = [...statistics.errors].map(([code, value]) => ({ value, labels: { code } }));
  return [
    formatCounter('entries_added', 'Entries added', stats.addedEntryCount),
    formatCounter('entries_read', 'Entries selected for replies', statistics.entriesRead),
    formatCounter('commands', 'Commands run, from RESP and HTTP', callCounts),
    formatCounter('command_seconds', 'Total command execution time', durations),
    formatHistogram('command', 'Command latency, excluding the commit wait', timer.durations),
    formatHistogram('sync', 'Log sync latency', stats.syncDurations),
    formatCounter('errors', 'Error replies, by error code', errors),
    formatGauge('clients', 'Open connections', statistics.connectedClients),
    formatGauge('blocked_clients', 'Clients in a blocking read', blockedReads.count),
    formatCounter('rejected_connections', 'Connections rejected by maxclients', statistics.connectionsRejected),
  ];
}

function collectStorageMetrics({ limits }: Services, stats: StorageStats): string[] {
  return [
    formatGauge('keys', 'Keys of every type', stats.keyCount),
    formatGauge('entries', 'Entries stored, scheduled ones included', stats.entryCount),
    formatGauge('pending_entries', 'Entries delivered and not acknowledged', stats.pendingEntryCount),
    formatGauge('memory_used_bytes', 'Memory that counts towards maxmemory', stats.memoryBytes),
    formatGauge('memory_limit_bytes', 'Effective maxmemory', limits.maxMemoryBytes),
    formatGauge('disk_used_bytes', 'Data directory size, including the reserve', stats.diskUsedBytes),
    formatGauge('disk_live_bytes', 'Uncompressed size of live entries', stats.liveEntryBytes),
    formatGauge('disk_free_bytes', 'Free space, limited by max-disk', stats.diskFreeBytes),
    formatCounter('disk_reclaimed_bytes', 'Disk space reclaimed', stats.reclaimedBytes),
    formatGauge('compacted_segments', 'Compacted segments', stats.compactedSegmentCount),
    formatGauge('compacted_bytes', 'Size of compacted segments, including parity', stats.compactedBytes),
    formatGauge('compression_ratio', 'Decoded bytes per byte of compacted segments, or 0', stats.compressionRatio),
    formatGauge('compaction_backlog_bytes', 'Commit log that awaits compaction', stats.compactionBacklogBytes),
    formatCounter('compaction_written_bytes', 'Bytes written by compaction', stats.compactionWrittenBytes),
    formatGauge('refusing_entries', '1 while the disk or memory is full', stats.exhaustedResource ? 1 : 0),
    formatCounter('snapshots', 'Snapshots written', stats.snapshotCount),
    formatGauge('snapshot_failing', '1 if the last snapshot could not be written', Number(stats.hasSnapshotFailed)),
    formatGauge('damaged_pages', 'Corrupt pages that could not be repaired', stats.corruptPageCount),
    formatGauge('damaged_entries', 'Entries on corrupt pages', stats.corruptEntryCount),
    formatCounter('corrected_bit_errors', 'Single-bit errors corrected', stats.correctedBitErrorCount),
    formatCounter('rebuilt_pages', 'Pages rebuilt from parity', stats.rebuiltPageCount),
    formatGauge('log_cut_bytes', 'Torn tail truncated by recovery', stats.truncatedBytes),
  ];
}

function collectArchiveMetrics({ archive }: Services): string[] {
  if (!archive) return [];
  const status = archive.getStatus();
  const { role, error, lagBytes, lagMs, bytes, evictedBytes, uploadedBytes, downloadedBytes } = status;
  return [
    formatGauge('archive_info', "The daemon's role: writer, standby or fenced", [{ value: 1, labels: { role } }]),
    formatGauge('archive_failing', '1 if the last upload or poll failed', Number(error !== undefined)),
    formatGauge('archive_lag_bytes', 'Log bytes not yet uploaded, or not yet applied by a standby', lagBytes),
    formatGauge('archive_lag_seconds', 'Time since the lag was zero', lagMs / 1000),
    formatGauge('archive_bytes', 'Segments and snapshots in the archive', bytes),
    formatGauge('archive_evicted_bytes', 'Archived bytes with no local copy', evictedBytes),
    formatCounter('archive_uploaded_bytes', 'Bytes uploaded', uploadedBytes),
    formatCounter('archive_downloaded_bytes', 'Bytes downloaded', downloadedBytes),
    formatCounter('archive_repaired_objects', 'Lost or corrupt objects uploaded again', status.repairedObjectCount),
  ];
}
