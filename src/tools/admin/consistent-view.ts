// A lock-free, read-only, point-in-time view of a data directory that a daemon may be using. The view is a valid crash
// state, and includes every write acknowledged before it was opened.
//
//   the daemon                                    the view
//   writes `last-stop`                            reads it first; the log never shrinks below what it records
//   creates and deletes files                     lists them until two listings agree, and opens the newest
//   appends, or overwrites a torn tail            reads the active segment twice, and keeps the common prefix
//   seals that segment                            includes the header page of its successor
//   creates a compacted segment, then names it   lists compacted segments again after it has read the log
//   deletes an older file, or recycles any        throws SourceChangedError
//
// One read of the active segment is not enough: it could join the first frames of a torn batch to the last frames of
// the batch that replaced it, and every checksum would be valid.
//
// A compacted segment that is created and deleted between the two listings is in neither listing, although the captured
// log may refer to it. Only a replay detects the missing segment, so callers check `findLastMissingPage`.
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { getErrorCode, OperatorError } from '../../base/errors.ts';
import { createDirectoryView } from '../../disk/directory-view.ts';
import type { Disk, DiskFile } from '../../disk/disk.ts';
import { withFile } from '../../disk/files.ts';
import { isSingleBit } from '../../log/crc-syndrome.ts';
import { PAGE_BYTES } from '../../log/frame.ts';
import { readAroundFaults } from '../../log/read-faults.ts';
import { Segment } from '../../log/segment.ts';
import { Segments } from '../../log/segments.ts';
import { SHUTDOWN_MARKER_NAME } from '../../log/shutdown-marker.ts';
import { listSegments } from './log-scan.ts';
import { listCompactedNames, listSegmentNames, listStoreFiles, parsePage, readFileHeader } from './store-files.ts';

/**
 * The maximum number of segments of each kind that a view keeps open (pins) per listing. An open file keeps its disk
 * space after the daemon deletes it.
 */
export const PINNED_SEGMENT_COUNT = 32;
const COMPARE_BYTES = 64 * 1024;

/** Lists the commit log segments and compacted segments, except the newest `PINNED_SEGMENT_COUNT` of each kind. */
export function listUnpinnedNames(names: readonly string[]): string[] {
  return [listSegmentNames(names), listCompactedNames(names)].flatMap((list) => list.slice(0, -PINNED_SEGMENT_COUNT));
}

export class SourceChangedError extends OperatorError {
  constructor(path: string) {
    super(`a daemon deleted or replaced ${path} while it was being read: retry, or run the command on a backup`);
  }
}

export async function withConsistentView<T>(source: Disk, useView: (view: ConsistentView) => Promise<T>): Promise<T> {
  // `listSegments` throws if `source` contains no data.
  await listSegments(source);
  for (;;) {
    const view = new ConsistentView(source);
    try {
      const isPinned = await view.pin().catch((error) => {
        if (error instanceof SourceChangedError) return false;
        throw error;
      });
      if (isPinned) return await useView(view);
    } finally {
      await view.close();
    }
  }
}

class ConsistentView {
  readonly disk: Disk;
  /** Whether the active segment was being written while the view was opened. */
  wasWritten = false;
  private readonly source: Disk;
  private names: string[] = [];
  private activeName: string | undefined = undefined;
  private readonly handles = new Map<string, DiskFile>();
  private readonly sizes = new Map<string, number>();
  /** In-memory copies of the files that the daemon changes in place: the active segment and `last-stop`. */
  private readonly contents = new Map<string, Uint8Array>();

  constructor(source: Disk) {
    this.source = source;
    this.disk = {
      ...createDirectoryView(source, async () => this.names),
      getSize: async (name) => this.contents.get(name)?.length ?? this.sizes.get(name) ?? this.readSize(name),
      open: (name) => this.open(name),
    };
  }

  /** Captures the view. Returns false if files were created or deleted during the call, so the caller must retry. */
  async pin(): Promise<boolean> {
    const { source } = this;
    if ((await source.list()).includes(SHUTDOWN_MARKER_NAME)) {
      const bytes = new Uint8Array(PAGE_BYTES);
      const length = await withFile(source, SHUTDOWN_MARKER_NAME, 'read', (file) => file.read(bytes, 0));
      this.contents.set(SHUTDOWN_MARKER_NAME, bytes.subarray(0, length));
    }
    const names = await this.listSourceFiles();
    // A directory listing is not atomic, so two consecutive listings must be equal.
    if (String(await this.listSourceFiles()) !== String(names)) return false;
    const segmentNames = listSegmentNames(names);
    this.names = [...names, ...this.contents.keys()];
    const newestName = segmentNames.at(-1);
    // Pin the newest segment first: if it has frames, its predecessor's size is final.
    if (newestName) await this.pinFile(newestName);
    await this.pinNewestFiles(names.filter((name) => name !== newestName));
    if (!newestName) return true;
    // A new segment is created before its predecessor is sealed, and has no frames until then.
    const isNewestActive = segmentNames.length === 1 || (await this.disk.getSize(newestName)) > PAGE_BYTES;
    this.activeName = isNewestActive ? newestName : segmentNames[segmentNames.length - 2];
    await this.captureActiveSegment(this.activeName);
    const laterNames = await this.listSourceFiles();
    const createdNames = [...new Set(listCompactedNames(laterNames)).difference(new Set(names))];
    this.names.push(...createdNames);
    await this.pinNewestFiles(createdNames);
    return !isNewestActive || this.pinSuccessor(newestName, laterNames);
  }

  /** Whether the log of the source now differs from that of the view. */
  async hasSourceChanged(): Promise<boolean> {
    const { activeName, source } = this;
    if (String(listSegmentNames(await listStoreFiles(source))) !== String(listSegmentNames(this.names))) return true;
    if (!activeName) return false;
    const { bytes, hasFault } = await readSegment(source, activeName);
    return !hasFault && Buffer.compare(bytes, this.contents.get(activeName) as Uint8Array) !== 0;
  }

  async close(): Promise<void> {
    for (const handle of this.handles.values()) await handle.close();
  }

  private async listSourceFiles(): Promise<string[]> {
    return (await listStoreFiles(this.source)).filter((name) => name !== SHUTDOWN_MARKER_NAME);
  }

  private async pinNewestFiles(names: readonly string[]): Promise<void> {
    const pinning = [...new Set(names).difference(new Set(listUnpinnedNames(names)))].map((name) => this.pinFile(name));
    // Wait for every open to settle before throwing, so that `close` finds every handle in `handles`.
    await Promise.allSettled(pinning);
    await Promise.all(pinning);
  }

  private async pinFile(name: string, maxBytes = Number.POSITIVE_INFINITY): Promise<void> {
    this.handles.set(name, await this.openSource(name));
    this.sizes.set(name, Math.min(maxBytes, await this.readSize(name)));
  }

  private async captureActiveSegment(name: string): Promise<void> {
    const first = await readSegment(this.disk, name);
    const second = await readSegment(this.disk, name);
    // A transient read error is not a write, and must not truncate the log.
    if (first.hasFault || second.hasFault) {
      this.contents.set(name, first.hasFault ? second.bytes : first.bytes);
      return;
    }
    const length = measureCommonPrefix(first.bytes, second.bytes);
    this.wasWritten = length < (this.sizes.get(name) as number);
    this.contents.set(name, second.bytes.subarray(0, length));
  }

  /**
   * Pins the header page of the segment after `activeName`, because the daemon may have sealed `activeName` since the
   * first listing. Returns false if that successor is already deleted.
   */
  private async pinSuccessor(activeName: string, names: readonly string[]): Promise<boolean> {
    const name = listSegmentNames(names).find((other) => other > activeName);
    if (!name) return true;
    if (parsePage(name) > new Segment(parsePage(activeName), await this.readSize(activeName)).endPage) return false;
    await this.pinFile(name, PAGE_BYTES);
    this.names.push(name);
    this.wasWritten = true;
    return true;
  }

  private async open(name: string): Promise<DiskFile> {
    const bytes = this.contents.get(name);
    if (bytes) {
      return createReadOnlyFile(async (target, offset) => {
        const part = bytes.subarray(offset, offset + target.length);
        target.set(part);
        return part.length;
      });
    }
    const pinned = this.handles.get(name);
    const file = pinned ?? (await this.openSource(name));
    const size = this.sizes.get(name) ?? Number.POSITIVE_INFINITY;
    return createReadOnlyFile(
      (target, offset) => file.read(target.subarray(0, Math.max(0, size - offset)), offset),
      () => this.requireNotRecycled(name, file).finally(() => (pinned ? undefined : file.close())),
    );
  }

  /** Throws if the daemon has recycled `file`. Recycling renames a segment and overwrites its header. */
  private async requireNotRecycled(name: string, file: DiskFile): Promise<void> {
    const path = this.source.getPath(name);
    if ((await readFileHeader(file, path))?.firstPage === parsePage(name)) return;
    // If the file now at `name` also has an invalid header, the segment is corrupt, not recycled, so do not throw.
    const current = await this.openSource(name);
    const header = await readFileHeader(current, path).finally(() => current.close());
    if (header?.firstPage === parsePage(name)) throw new SourceChangedError(path);
  }

  private openSource(name: string): Promise<DiskFile> {
    return this.source.open(name, 'read').catch((error) => this.rethrowError(name, error));
  }

  private readSize(name: string): Promise<number> {
    return this.source.getSize(name).catch((error) => this.rethrowError(name, error));
  }

  private rethrowError(name: string, error: unknown): never {
    throw getErrorCode(error) === 'ENOENT' ? new SourceChangedError(this.source.getPath(name)) : error;
  }
}

/** Unreadable pages are returned as zeros. */
async function readSegment(disk: Disk, name: string): Promise<{ bytes: Uint8Array; hasFault: boolean }> {
  const segment = new Segment(parsePage(name), await disk.getSize(name));
  const emptyView = createDirectoryView(disk, async () => []);
  const segments = await Segments.list(emptyView, Buffer.alloc, 1);
  const buffer = new ByteBuffer(segment.fileBytes);
  const fault = await readAroundFaults(segments, segment, buffer, segment.fileBytes, 0).finally(() => segments.close());
  return { bytes: buffer.slice(), hasFault: fault !== undefined };
}

/**
 * Returns the length of the common prefix of `first` and `second`. Bytes that differ in one bit count as equal, because
 * the daemon may correct a flipped bit anywhere in the file.
 */
function measureCommonPrefix(first: Uint8Array, second: Uint8Array): number {
  const length = Math.min(first.length, second.length);
  for (let start = 0; start < length; start += COMPARE_BYTES) {
    const end = Math.min(length, start + COMPARE_BYTES);
    if (Buffer.compare(first.subarray(start, end), second.subarray(start, end)) === 0) continue;
    for (let index = start; index < end; index++) {
      if (first[index] === second[index] || isSingleBit(first[index] ^ second[index])) continue;
      // Exclude the adjacent preceding bytes that differ in one bit, because they may be part of the same write.
      while (index > 0 && first[index - 1] !== second[index - 1]) index--;
      return index;
    }
  }
  return length;
}

function createReadOnlyFile(read: DiskFile['read'], close: DiskFile['close'] = async () => undefined): DiskFile {
  const rejectWrite = (): never => {
    throw new Error('a consistent view is read-only');
  };
  const writeMethods = { write: rejectWrite, writeBlocking: rejectWrite, truncate: rejectWrite, sync: rejectWrite };
  // `readBlocking` returns 0 bytes, which makes the caller fall back to `read`.
  return { read, close, readBlocking: () => 0, ...writeMethods };
}
