import { hash } from 'node:crypto';
import { fromBytes, toBytes } from '../../../base/text.ts';
import type { Session } from '../../../execution/session.ts';
import { isInternalKey } from '../../../keyspace/key.ts';
import type { Group } from '../../../types/stream/group.ts';
import { findInternalStream } from '../../../types/stream/internal-keys.ts';
import type { Counter } from '../../../types/stream/rules.ts';
import { Stream } from '../../../types/stream/stream.ts';
import { formatCounter, formatGauge, type Sample } from './metric.ts';

/** The number of keys and groups visited in about 1 ms. */
const STEPS_PER_SLICE = 1000;
const MAX_LABEL_BYTES = 256;
const DIGEST_DIGITS = 12;

/** Keeps the `maxCount` items with the highest scores. */
class TopK<T> {
  omittedCount = 0;
  private readonly maxCount: number;
  private readonly scoredItems: Array<{ item: T; score: number }> = [];

  constructor(maxCount: number) {
    this.maxCount = maxCount;
  }

  add(item: T, score: number): void {
    if (this.scoredItems.push({ item, score }) > 2 * this.maxCount) this.truncate();
  }

  toArray(): T[] {
    this.truncate();
    return this.scoredItems.map(({ item }) => item);
  }

  private truncate(): void {
    this.omittedCount += this.scoredItems.sort((a, b) => b.score - a.score).splice(this.maxCount).length;
  }
}

/** Reports at most `maxCount` groups and `maxCount` streams, among the streams that `session.user` may read. */
export async function collectStreamMetrics(session: Session, maxCount: number): Promise<string[]> {
  const { streams, groups } = await selectTopStreams(session, maxCount);
  const countScheduled = (stream: Stream) => findInternalStream(session.store.keyspace, stream)?.entries.length ?? 0;
  const sampleStreams = createSampler(streams.toArray(), getStreamLabels);
  const sampleGroups = createSampler(groups.toArray(), ({ stream, name }) => ({
    ...getStreamLabels(stream),
    group: formatLabel(name),
  }));
  const formatGroupCounter = (name: Counter, help: string) => {
    const samples = sampleGroups(
      ({ counters }) => counters?.[name] ?? 0,
      ({ policy, stream, counters }) => policy || stream.retention || counters,
    );
    return formatCounter(`group_${name.replace('-', '_')}`, help, samples);
  };
  const sampleCounter = (name: Counter) => sampleStreams(({ counters }) => counters?.[name] ?? 0);
  const lags = sampleGroups((group) => group.getLag(session.store.nowMs));
  const pendingCounts = sampleGroups(({ pending }) => pending.size);
  const lengths = sampleStreams(({ entries }) => entries.length);
  const sizes = sampleStreams(({ entries }) => entries.bytes);
  return [
    formatGauge('group_lag', 'Undelivered entries, including those due for redelivery', lags),
    formatGauge('group_pending', 'Delivered, unacknowledged entries', pendingCounts),
    formatGroupCounter('redelivered', "Redeliveries by the group's policy"),
    formatGroupCounter('dead-lettered', 'Dead-lettered entries'),
    formatGroupCounter('redriven', 'Dead letters returned to the group'),
    formatGroupCounter('missed', 'Entries dropped before the group acknowledged them'),
    formatGroupCounter('consumers-removed', 'Idle consumers removed'),
    formatGauge('groups_omitted', 'Groups omitted by the series limit', groups.omittedCount),
    formatGauge('stream_length', 'Entries in a stream with retention or scheduled entries', lengths),
    formatGauge('stream_bytes', 'Size of the entries on disk', sizes),
    formatGauge('stream_scheduled', 'Scheduled entries', sampleStreams(countScheduled)),
    formatCounter('stream_dropped', 'Entries removed by a retention limit', sampleCounter('dropped')),
    formatCounter('stream_dropped_unfinished', 'Unacknowledged entries dropped', sampleCounter('dropped-unfinished')),
    formatGauge('streams_omitted', 'Streams omitted by the series limit', streams.omittedCount),
  ];
}

function createSampler<T>(items: readonly T[], getLabels: (item: T) => Sample['labels']) {
  const labelled = items.map((item) => ({ item, labels: getLabels(item) }));
  return (readValue: (item: T) => number, isApplicable: (item: T) => unknown = Boolean): Sample[] =>
    labelled.filter(({ item }) => isApplicable(item)).map(({ item, labels }) => ({ value: readValue(item), labels }));
}

function getStreamLabels({ database, name }: Stream): Sample['labels'] {
  return { db: database, stream: formatLabel(name) };
}

/** A truncated or non-UTF-8 `name` gets a hash suffix, which keeps label values unique. */
function formatLabel(name: string): string {
  const text = fromBytes(name.slice(0, MAX_LABEL_BYTES));
  return toBytes(text) === name ? text : `${text}#${hash('sha256', name).slice(0, DIGEST_DIGITS)}`;
}

async function selectTopStreams(session: Session, maxCount: number) {
  const { clock } = session.services;
  const { keyspace } = session.store;
  const [streams, groups] = [new TopK<Stream>(maxCount), new TopK<Group>(maxCount)];
  let stepCount = 0;
  for (const key of keyspace.keys()) {
    if (key instanceof Stream && !isInternalKey(key)) {
      const internalStream = findInternalStream(keyspace, key);
      const hasRules = key.retention || key.counters || internalStream;
      if ((hasRules || key.groups?.size) && session.user.canRunCommand(key.database, ['mr.info', key.name])) {
        if (hasRules)
          streams.add(key, (key.counters?.['dropped-unfinished'] ?? 0) + (internalStream?.entries.length ?? 0));
        for (const group of key.groups?.values() ?? []) groups.add(group, group.undeliveredCount + group.pending.size);
        stepCount += 1 + (key.groups?.size ?? 0);
      }
    }
    if (++stepCount < STEPS_PER_SLICE) continue;
    await new Promise<void>((resolve) => clock.setImmediate(resolve));
    stepCount = 0;
  }
  return { streams, groups };
}
