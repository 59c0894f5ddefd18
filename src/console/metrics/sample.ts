const SAMPLE = /^millrace_(\w+)(?:\{(.*)\})? (\S+)$/gm;

export type MetricsSample = ReturnType<typeof parseMetrics>;

export function parseMetrics(text: string) {
  const samples = Array.from(text.matchAll(SAMPLE), ([, name, labels = '', value]) => ({ name, labels, value }));
  const findSamples = (metricName: string) => samples.filter(({ name }) => name === metricName);
  const sumSamples = (name: string) => findSamples(name).reduce((sum, { value }) => sum + Number(value), 0);
  const getLabel = (labels: string, name: string) => new RegExp(`\\b${name}="([^"]*)"`).exec(labels)?.[1] ?? '';
  const infoLabels = findSamples('info')[0]?.labels ?? '';
  return {
    atSeconds: Date.now() / 1000,
    version: getLabel(infoLabels, 'version'),
    appendfsync: getLabel(infoLabels, 'appendfsync'),
    startedAtSeconds: sumSamples('start_time_seconds'),
    entriesAdded: sumSamples('entries_added_total'),
    entriesRead: sumSamples('entries_read_total'),
    commands: sumSamples('commands_total'),
    /** `count` is the cumulative number of syncs that took at most `boundMs`. */
    syncBuckets: findSamples('sync_duration_seconds_bucket').map(({ labels, value }) => ({
      boundMs: 1000 * Number(getLabel(labels, 'le').replace('Inf', 'Infinity')),
      count: Number(value),
    })),
    keys: sumSamples('keys'),
    entries: sumSamples('entries'),
    pendingEntries: sumSamples('pending_entries'),
    clients: sumSamples('clients'),
    memoryBytes: sumSamples('resident_memory_bytes'),
    diskUsedBytes: sumSamples('disk_used_bytes'),
    diskLiveBytes: sumSamples('disk_live_bytes'),
    diskFreeBytes: sumSamples('disk_free_bytes'),
    compressionRatio: sumSamples('compression_ratio'),
    compactionBacklogBytes: sumSamples('compaction_backlog_bytes'),
    isRejectingWrites: sumSamples('refusing_entries') > 0,
    isSnapshotFailing: sumSamples('snapshot_failing') > 0,
    archive: findSamples('archive_info')
      .map(({ labels }) => ({
        role: getLabel(labels, 'role'),
        isFailing: sumSamples('archive_failing') > 0,
        lagBytes: sumSamples('archive_lag_bytes'),
        lagMs: 1000 * sumSamples('archive_lag_seconds'),
        bytes: sumSamples('archive_bytes'),
      }))
      .at(0),
    repairCount: sumSamples('rebuilt_pages_total') + sumSamples('corrected_bit_errors_total'),
    corruptPages: sumSamples('damaged_pages'),
    corruptEntries: sumSamples('damaged_entries'),
  };
}
