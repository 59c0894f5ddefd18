// Converts a data directory to plain objects: the snapshots' records, the entries that only compacted segments hold,
// and then the commit log's effects.
import { getErrorMessage } from '../../base/errors.ts';
import type { Extent } from '../../base/position.ts';
import type { Disk } from '../../disk/disk.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import { unpackEntryLeaves, unpackRows } from '../../index/packing.ts';
import { PENDING_ROW_WORDS, PendingList } from '../../index/pending-list.ts';
import { StreamId } from '../../index/stream-id.ts';
import { END_RECORD, type SnapshotRecord } from '../../keyspace/key-type.ts';
import { msgpack } from '../../keyspace/msgpack.ts';
import type { ReadOptions } from '../../storage/recovery.ts';
import {
  formatSnapshotName,
  isSnapshotCorruption,
  parseSnapshotPages,
  readSnapshot,
} from '../../storage/snapshot/snapshot-file.ts';
import { PLACEHOLDER_RESOLVER } from '../../types/effect-reader.ts';
import { ANY_KEY_TYPES, type Effect, getEffectKey, serializeEffectFields } from '../../types/effects.ts';
import type { OnConsumer } from '../../types/stream/group-effects.ts';
import { LEAVES, PENDING } from '../../types/stream/snapshot-codec.ts';
import { decodeEffects, iterateBatches } from './batches.ts';
import { CompactedImage } from './compacted-image.ts';
import { withConsistentView } from './consistent-view.ts';
import { type DryRun, dryRunRecovery } from './dry-run.ts';
import { CompactedEntryFormatter } from './dump-compacted.ts';
import { describeBitError, toJsonBytes } from './findings.ts';
import { openStore, scanLog } from './log-scan.ts';
import { NameTable } from './name-table.ts';
import { FINDING_CODEC } from './report-json.ts';
import type { SegmentImage } from './segment-image.ts';
import { parseStoredEntries } from './stored-entry.ts';

export type DumpLine = Record<string, unknown>;

/** Maps a snapshot record code to the record's name, followed by the names of its fields. */
const LAYOUTS: Record<number, readonly string[]> = Object.assign(
  { [END_RECORD]: ['end', 'nextKeyNumber', 'endPage'] },
  ...Object.values(ANY_KEY_TYPES).map(({ snapshot }) => snapshot.layouts),
);

/** Receives one line of the dump. If it returns a promise, the dump pauses until the promise resolves. */
type LineSink = (line: DumpLine) => Promise<unknown> | undefined;

/** Resolves to whether corruption was found. */
export function dumpStore(source: Disk, emitLine: LineSink, options: ReadOptions): Promise<boolean> {
  return withConsistentView(source, ({ disk }) => dumpView(disk, emitLine, options));
}

async function dumpView(directory: Disk, emitLine: LineSink, options: ReadOptions): Promise<boolean> {
  const { disk, segments, listFindings } = await openStore(directory);
  const names = new NameTable();
  let isCorrupt = false;
  let fromPage = 0;
  let hasSnapshot = false;
  const emitLines = async (lines: Iterable<DumpLine>): Promise<void> => {
    for (const line of lines) {
      const drained = emitLine(toPlainObject(line));
      if (drained) await drained;
    }
  };
  for (const page of parseSnapshotPages(await disk.list())) {
    const file = formatSnapshotName(page);
    const formatter = new SnapshotFormatter(file, names);
    try {
      const onChunk = (body: Uint8Array) => emitLines(formatter.formatRecords(msgpack.unpack(body)));
      await readSnapshot(disk, page, onChunk, segments.bitErrors.createListener(file));
      fromPage = page;
      hasSnapshot = true;
    } catch (error) {
      if (!isSnapshotCorruption(error)) throw error;
      isCorrupt = true;
      await emitLines([{ file, kind: 'damage', problem: getErrorMessage(error) }]);
    }
  }
  const fileFindings = listFindings(fromPage);
  isCorrupt ||= fileFindings.length > 0;
  await emitLines(fileFindings.map(FINDING_CODEC.encode));
  // A dry run loads the whole keyspace, so it runs only if the log has a corrupt batch.
  let dryRun: DryRun | undefined;
  const getReplayedPayloads = async () => {
    dryRun ??= await dryRunRecovery(directory, options);
    return dryRun.replayedPayloads;
  };
  if (segments.compacted.length > 0) {
    const formatter = await createCompactedFormatter(scanLog(segments, fromPage, getReplayedPayloads), names);
    if (hasSnapshot) await formatter.resolveRenamedKeys(segments, fromPage);
    for (const segment of segments.compacted) {
      const image = await CompactedImage.read(segments, segment);
      isCorrupt ||= image.findings.length > 0;
      await emitLines(image.findings.map(FINDING_CODEC.encode));
      await emitLines(formatter.formatEntries(image));
    }
  }
  for await (const part of scanLog(segments, fromPage, getReplayedPayloads)) {
    if (part.kind === 'segment') await emitLines(formatEffects(part.image, names));
    if (part.kind !== 'finding') continue;
    isCorrupt ||= part.finding.kind === 'damage';
    await emitLines([FINDING_CODEC.encode(part.finding)]);
  }
  await segments.close();
  const bitErrors = segments.bitErrors.pending.map(describeBitError);
  await emitLines(bitErrors.map(FINDING_CODEC.encode));
  return isCorrupt || bitErrors.length > 0;
}

function toPlainObject(fields: object): DumpLine {
  return Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, toPlainValue(value)]));
}

/** Converts the values that JSON cannot represent exactly to strings. */
function toPlainValue(value: unknown): unknown {
  if (typeof value === 'string') return toJsonBytes(value);
  if (Array.isArray(value)) return value.map(toPlainValue);
  if (value?.constructor === Object) return toPlainObject(value);
  const isInexact = typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value));
  return isInexact || value instanceof StreamId ? String(value) : value;
}

class SnapshotFormatter {
  private readonly file: string;
  private readonly names: NameTable;
  private key: DumpLine = {};
  private group: DumpLine = {};

  constructor(file: string, names: NameTable) {
    this.file = file;
    this.names = names;
  }

  *formatRecords(chunk: SnapshotRecord[]): Generator<DumpLine> {
    const { file, names } = this;
    for (const record of chunk) {
      const [kind, ...fieldNames] = LAYOUTS[record[0]];
      const fields: DumpLine = Object.fromEntries(fieldNames.map((name, index) => [name, record[index + 1]]));
      if ('key' in fields || record[0] === END_RECORD) [this.key, this.group] = [fields, {}];
      if ('group' in fields) this.group = fields;
      const { key, group } = this;
      const name = fields.key ?? fields.group ?? fields.consumer;
      if (typeof name === 'string')
        names.set(name, ...[...new Set([key, group, fields])].flatMap(({ number }) => number ?? []));
      const commonFields = { file, kind, database: key.database, key: key.key, group: group.group };
      if (record[0] === LEAVES) yield* formatLeaves(commonFields, record[1] as Uint8Array);
      else if (record[0] === PENDING) yield* this.formatPendingEntries(commonFields, record[1] as Uint8Array);
      else yield { ...commonFields, ...fields };
    }
  }

  private formatPendingEntries(commonFields: DumpLine, packed: Uint8Array): DumpLine[] {
    const lines: DumpLine[] = [];
    const rows = new PendingList();
    unpackRows(packed, PENDING_ROW_WORDS, (words) => {
      rows.restore(new StreamId(words[0], words[1], words[2], words[3]), words);
      const consumer = this.names.getName(this.key.number, this.group.number, rows.consumerNumber);
      lines.push({ ...commonFields, id: rows.id, consumer, atMs: rows.deliveredAtMs, deliveries: rows.deliveries });
    });
    return lines;
  }
}

function formatLeaves(commonFields: DumpLine, packed: Uint8Array): DumpLine[] {
  const leaves: EntryLeaf[] = [];
  unpackEntryLeaves(packed, leaves);
  return leaves.map((leaf) => ({
    ...commonFields,
    firstId: leaf.key,
    lastId: leaf.getLastEntry().id,
    count: leaf.count,
    bytes: leaf.bytes,
  }));
}

function* iterateEffects(image: SegmentImage): Generator<{ offset: number; effect: Effect }> {
  for (const batches of iterateBatches(image)) {
    for (const range of batches.ranges)
      for (const effect of decodeEffects(batches, range, PLACEHOLDER_RESOLVER)) yield { offset: range.offset, effect };
  }
}

function* formatEffects(image: SegmentImage, names: NameTable): Generator<DumpLine> {
  for (const { offset, effect } of iterateEffects(image)) {
    const line = { file: image.segment.name, offset, ...describeEffect(effect, names) };
    if (effect.kind !== 'add' && effect.kind !== 'move') yield line;
    else yield { ...line, fields: readFields(image, effect) };
  }
}

/** Scans `log` to record the key names in `names`, and the IDs of the `add` effects in the returned formatter. */
async function createCompactedFormatter(log: ReturnType<typeof scanLog>, names: NameTable) {
  const formatter = new CompactedEntryFormatter(names);
  let endPage = 0;
  for await (const part of log) {
    if (part.kind !== 'segment') continue;
    const { image } = part;
    if (image.segment.firstPage > endPage) formatter.recordGap();
    endPage = image.segment.endPage;
    let lastOffset = 0;
    for (const { offset, effect } of iterateEffects(image)) {
      if (image.gaps.some(({ end }) => lastOffset < end && end <= offset)) formatter.recordGap();
      lastOffset = offset;
      recordNames(effect, names);
      // Treat a corrupt payload as a gap, so that an intact copy in a compacted segment is printed.
      if (effect.kind === 'add' && !image.isIntact(effect)) formatter.recordGap();
      else formatter.recordEffect(effect);
    }
    if (image.gaps.some(({ end }) => end > lastOffset)) formatter.recordGap();
  }
  return formatter;
}

function readFields(image: SegmentImage, extent: Extent): string[] | null {
  const [entry] = image.isIntact(extent) ? parseStoredEntries(image.readText(extent)) : [];
  return entry?.fields ?? null;
}

function recordNames(effect: Effect, names: NameTable): void {
  if (effect.kind === 'createKey' || effect.kind === 'renameKey') names.set(effect.name, effect.number);
  if (effect.kind === 'renameKey') names.formerNumbers.set(effect.number, effect.key.number);
  if (effect.kind === 'createGroup') names.set(effect.name, effect.stream.number, effect.number);
  if (effect.kind === 'createConsumer')
    names.set(effect.name, effect.stream.number, effect.group.number, effect.number);
}

function describeEffect(effect: Effect, names: NameTable): DumpLine {
  const { group, consumer } = effect as Partial<OnConsumer>;
  const { kind, ...fields } = serializeEffectFields(effect);
  const key = getEffectKey(effect);
  recordNames(effect, names);
  if (!key) return { kind, key: effect.kind === 'createKey' ? effect.name : undefined, ...fields };
  return {
    kind,
    database: key.database,
    keyNumber: key.number,
    key: names.getName(key.number),
    group: group && names.getMemberName(key.number, group.number),
    consumer: group && consumer && names.getMemberName(key.number, group.number, consumer.number),
    ...fields,
  };
}
