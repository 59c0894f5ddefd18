// Selects the entries of compacted segments that `dump` prints: the entries whose `add` effect is no longer in the
// commit log. Only one file, and a few ID ranges per stream, are in memory at a time.
import { findFloorIndex } from '../../base/binary-search.ts';
import type { Disk } from '../../disk/disk.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import { unpackEntryLeaves } from '../../index/packing.ts';
import { compareIds, type StreamId } from '../../index/stream-id.ts';
import { isInternalKey } from '../../keyspace/key.ts';
import type { SnapshotRecord } from '../../keyspace/key-type.ts';
import { msgpack } from '../../keyspace/msgpack.ts';
import type { Segments } from '../../log/segments.ts';
import { readSnapshot } from '../../storage/snapshot/snapshot-file.ts';
import type { Effect } from '../../types/effects.ts';
import { LEAVES, STREAM } from '../../types/stream/snapshot-codec.ts';
import { type CompactedImage, readStreamParts, type StreamPart } from './compacted-image.ts';
import type { NameTable } from './name-table.ts';

/** Increasing IDs that were added to one stream in consecutive commit log segments. */
interface AddRun {
  readonly firstId: StreamId;
  lastId: StreamId;
  /** The number of commit log gaps (deleted or corrupt ranges) that precede the run. */
  readonly gapCount: number;
}

export class CompactedEntryFormatter {
  private readonly names: NameTable;
  /** Maps a key number to the key's runs. The old and new numbers of a renamed key map to the same array. */
  private readonly addRuns = new Map<number, AddRun[]>();
  /** Maps a key number that occurs only in stream directories to the same key's number in the snapshot. */
  private readonly snapshotNumbers = new Map<number, number>();
  private gapCount = 0;

  constructor(names: NameTable) {
    this.names = names;
  }

  /** Call where a part of the commit log is deleted or corrupt. */
  recordGap(): void {
    this.gapCount++;
  }

  /** Call for each effect of the commit log, in order. */
  recordEffect(effect: Effect): void {
    const { gapCount } = this;
    if (effect.kind === 'renameKey') this.addRuns.set(effect.number, this.getAddRuns(effect.key.number));
    // Skip internal streams: their IDs are added in any order, so an ID range could include older entries.
    if (effect.kind !== 'add' || isInternalKey(effect.stream)) return;
    const { id } = effect;
    const runs = this.getAddRuns(effect.stream.number);
    const last = runs.at(-1);
    if (last?.gapCount === gapCount && compareIds(id, last.lastId) > 0) last.lastId = id;
    else runs.push({ firstId: id, lastId: id, gapCount });
  }

  /**
   * Fills `snapshotNumbers` for keys whose `renameKey` effect is no longer in the log, by matching the stream
   * directories with the entry positions in the snapshot at `page`.
   */
  async resolveRenamedKeys(segments: Segments, page: number): Promise<void> {
    const unnamedParts: StreamPart[] = [];
    for (const segment of segments.compacted) {
      for (const part of (await readStreamParts(segments, segment)) ?? [])
        if (this.names.getName(part.keyNumber) === null) unnamedParts.push(part);
    }
    if (unnamedParts.length === 0) return;
    await readSnapshotLeaves(segments.disk, page, (keyNumber, leaf) => {
      for (const entry = leaf.createReader(); entry.next();) {
        const part = unnamedParts[findFloorIndex(unnamedParts, entry.position, ({ start }) => start)];
        if (part && entry.position < part.end) this.snapshotNumbers.set(part.keyNumber, keyNumber);
      }
    });
  }

  *formatEntries(image: CompactedImage): Generator<Record<string, unknown>> {
    const file = image.segment.name;
    for (const part of image.parts ?? [undefined]) {
      const keyNumber = part && (this.snapshotNumbers.get(part.keyNumber) ?? part.keyNumber);
      const stream = { database: part?.database, keyNumber, key: this.names.getName(keyNumber) };
      const runs = [...new Set([keyNumber, part?.keyNumber])].flatMap((number) => this.addRuns.get(number ?? 0) ?? []);
      for (const entry of image.iterateEntries(part)) {
        if (runs.some(({ firstId, lastId }) => compareIds(firstId, entry.id) <= 0 && compareIds(entry.id, lastId) <= 0))
          continue;
        yield { file, kind: 'add', ...stream, ...entry, fields: image.readEntry(entry).fields };
      }
    }
  }

  private getAddRuns(keyNumber: number): AddRun[] {
    return this.addRuns.getOrInsertComputed(keyNumber, () => []);
  }
}

async function readSnapshotLeaves(disk: Disk, page: number, onLeaf: (keyNumber: number, leaf: EntryLeaf) => void) {
  let keyNumber = 0;
  await readSnapshot(disk, page, (body) => {
    for (const record of msgpack.unpack(body) as SnapshotRecord[]) {
      if (record[0] === STREAM) keyNumber = record[2] as number;
      if (record[0] !== LEAVES) continue;
      const leaves: EntryLeaf[] = [];
      unpackEntryLeaves(record[1] as Uint8Array, leaves);
      for (const leaf of leaves) onLeaf(keyNumber, leaf);
    }
  });
}
