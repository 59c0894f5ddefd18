// The data directory's metadata about its archive. Lets the daemon start while the object store is unreachable, and
// prove later that its log continues the archive's.
import { SerialQueue } from '../base/concurrency.ts';
import { createRecordCodec } from '../base/record-codec.ts';
import type { Disk } from '../disk/disk.ts';
import { withFile, writeFileAtomically } from '../disk/files.ts';
import { DocumentCodec } from './documents.ts';
import type { ArchiveLocation } from './object-store.ts';
import type { Parts } from './parts.ts';

export const RECORD_NAME = 'archive';

interface RecordFields {
  /** The archive that the directory last owned or was restored from. */
  readonly location?: ArchiveLocation;
  /** The directory's claim tokens. The manifest's `owner` is among them unless another daemon took over. */
  readonly tokens: readonly string[];
  /**
   * The end of the local log at the first start after the last claim. If the archived log is longer, another copy of
   * this data directory wrote it.
   */
  readonly sharedEnd?: number;
  readonly isFenced?: boolean;
  /** True if the archive contains all data of the directory. */
  readonly isRedundant?: boolean;
  readonly wasPromoted?: boolean;
  /** Files that exist only in the archive. May include reclaimed files. */
  readonly evicted: Readonly<Record<string, Parts>>;
  /**
   * The manifest sequence when `evicted` was recorded. A manifest that has a lower sequence and lacks an evicted file
   * was rolled back.
   */
  readonly evictedSequence?: number;
}

export const RECORD_CODEC = new DocumentCodec<RecordFields>({
  tokens: 'tokens',
  evicted: 'evicted',
  evictedSequence: 'evictedSequence',
  sharedEnd: 'sharedEnd',
  isRedundant: 'isRedundant',
  location: ['location', createRecordCodec<ArchiveLocation>({ url: 'url', endpoint: 'endpoint' })],
  isFenced: 'isFenced',
  wasPromoted: 'wasPromoted',
});

const EMPTY_RECORD: RecordFields = { tokens: [], evicted: {} };

export class DirectoryRecord {
  /** The persisted values. */
  fields: RecordFields;
  private readonly disk: Disk;
  private readonly updates = new SerialQueue();

  static async read(disk: Disk): Promise<DirectoryRecord> {
    if (!(await disk.list()).includes(RECORD_NAME)) return new DirectoryRecord(disk, EMPTY_RECORD);
    const chunks: Uint8Array[] = [];
    // Reads to EOF instead of using the size, because a daemon may replace the file concurrently.
    await withFile(disk, RECORD_NAME, 'read', async (file) => {
      for (let offset = 0, length = 1; length > 0; offset += length) {
        const chunk = new Uint8Array(offset + 4096);
        length = await file.read(chunk, offset);
        chunks.push(chunk.subarray(0, length));
      }
    });
    return new DirectoryRecord(disk, RECORD_CODEC.decode(Buffer.concat(chunks), disk.getPath(RECORD_NAME)));
  }

  private constructor(disk: Disk, fields: RecordFields) {
    this.disk = disk;
    this.fields = fields;
  }

  get evictedCount(): number {
    return Object.keys(this.fields.evicted).length;
  }

  /**
   * Returns the evicted files that are not in `localNames`. A file is in both lists after a crash between recording its
   * eviction and deleting it.
   */
  listEvictedFiles(localNames: readonly string[]): Array<[string, Parts]> {
    const names = new Set(localNames);
    return Object.entries(this.fields.evicted).filter(([name]) => !names.has(name));
  }

  /** Persists `changes` atomically. Updates are serialized. */
  update(changes: Partial<RecordFields>): Promise<void> {
    return this.updates.run(async () => {
      const fields = { ...this.fields, ...changes };
      await writeFileAtomically(this.disk, RECORD_NAME, (file) => file.write(RECORD_CODEC.encode(fields), 0));
      this.fields = fields;
    });
  }

  /**
   * Clears `isRedundant`, and sets `sharedEnd` to `logEnd` if it is unset. Call after recovery, before any write to the
   * log.
   */
  recordStart(logEnd: number): Promise<void> {
    return this.update({ sharedEnd: this.fields.sharedEnd ?? logEnd, isRedundant: false });
  }

  /** Like `update`, but resets the flags and `sharedEnd` unless `fields` has them. */
  replace(fields: RecordFields): Promise<void> {
    return this.update({ sharedEnd: undefined, isFenced: false, isRedundant: false, wasPromoted: false, ...fields });
  }
}
