// Reads the local and the archived copy of a part, and derives its correct bytes from the two. The manifest has no
// checksums, so the file's checksums determine which copy is corrupt.

import { isCorruptionError } from '../base/errors.ts';
import type { DiskFile } from '../disk/disk.ts';
import { decodeFileHeader, FILE_HEADER_BYTES, type FileHeader } from '../log/file-header.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import { SEGMENT_MAGIC } from '../log/segments.ts';
import type { ArchiveContext } from './archive-context.ts';
import { CompactedPageMerger } from './compacted-page-merger.ts';
import { type ObjectStore, ObjectStoreError } from './object-store.ts';
import { type MergedPage, mergePage } from './page-merge.ts';
import { getFileSize, isCompactedName, type Part, type Parts, parsePageNumber, sliceByPart } from './parts.ts';

/** A local file, open for reading, and its parts in the archive. */
export interface ArchivedFile {
  readonly name: string;
  readonly parts: Parts;
  readonly file: Pick<DiskFile, 'read'>;
}

export interface ReconciledPart {
  readonly bytes: Buffer;
  /** Maps the file offset of each page whose local copy is corrupt to the correct bytes of that page. */
  readonly localRepairs: Map<number, Buffer>;
  /** Maps the file offset of each page that is corrupt in both copies to the length of its valid prefix. */
  readonly corruptPages: Map<number, number>;
  readonly isDiverged: boolean;
}

/**
 * Fills `target` from `offset` of `file`. Returns false if some bytes are unreadable or past the end of the file. Those
 * bytes are set to zero, so they fail checksum verification.
 */
export async function readLocalBytes(file: ArchivedFile['file'], target: Uint8Array, offset: number): Promise<boolean> {
  try {
    const length = await file.read(target, offset);
    target.fill(0, length);
    return length === target.length;
  } catch (error) {
    if (!isCorruptionError(error)) throw error;
  }
  const firstPageBytes = PAGE_BYTES - (offset % PAGE_BYTES);
  if (target.length <= firstPageBytes) {
    target.fill(0);
    return false;
  }
  let isComplete = true;
  for (let start = 0, end = firstPageBytes; start < target.length; start = end, end += PAGE_BYTES)
    if (!(await readLocalBytes(file, target.subarray(start, end), offset + start))) isComplete = false;
  return isComplete;
}

async function readLocalPage(file: ArchivedFile['file'], fileOffset: number): Promise<Buffer> {
  const page = Buffer.alloc(PAGE_BYTES);
  await readLocalBytes(file, page, fileOffset);
  return page;
}

/** Like `readLocalBytes`, but for a compacted segment: rebuilds corrupt and unreadable pages from parity. */
export async function readCompactedBytes(
  { name, parts, file }: ArchivedFile,
  target: Uint8Array,
  offset: number,
): Promise<boolean> {
  const merger = new CompactedPageMerger(name, getFileSize(parts), [(fileOffset) => readLocalPage(file, fileOffset)]);
  const isRead = await readLocalBytes(file, target, offset);
  let isValid = true;
  for (let start = -(offset % PAGE_BYTES); start < target.length; start += PAGE_BYTES) {
    const isPartial = start < 0 || start + PAGE_BYTES > target.length;
    const page = isPartial
      ? await readLocalPage(file, offset + start)
      : Buffer.from(target.buffer, target.byteOffset + start, PAGE_BYTES);
    const correct = (await merger.mergePage([page], offset + start))?.bytes;
    if (!correct) isValid = false;
    else if (isPartial || correct !== page)
      target.set(correct.subarray(Math.max(0, -start), target.length - start), Math.max(0, start));
  }
  return isRead || isValid;
}

/** Fills `target` from `offset` of an object. Returns false if the object is missing or too short. */
export async function readArchivedBytes(
  objectStore: ObjectStore,
  object: string,
  target: Uint8Array,
  offset = 0,
): Promise<boolean> {
  try {
    await objectStore.read(object, target, offset);
    return true;
  } catch (error) {
    if (!(error instanceof ObjectStoreError)) throw error;
    // Only an unranged read distinguishes a truncated object from a failed request.
    const available = (await objectStore.get(object))?.bytes.subarray(offset, offset + target.length) ?? [];
    target.fill(0).set(available);
    return available.length === target.length;
  }
}

/**
 * Merges the local and the archived copy of `part` of a segment. `archived` is the content of the part's object, with
 * zeros for missing bytes. Pages that are equal in both copies are verified only if `verifiesAllPages`. Archived bytes
 * are replaced only by bytes with a valid checksum.
 */
export async function reconcilePart(
  context: ArchiveContext,
  source: ArchivedFile,
  part: Part,
  archived: Buffer,
  verifiesAllPages: boolean,
): Promise<ReconciledPart> {
  const firstOffset = part.start - (part.start % PAGE_BYTES);
  const endOffset = Math.min(getFileSize(source.parts), Math.ceil(part.end / PAGE_BYTES) * PAGE_BYTES);
  const local = Buffer.allocUnsafe(endOffset - firstOffset);
  await readLocalBytes(source.file, local, firstOffset);
  const before = await readArchivedRange(context.objectStore, source, firstOffset, part.start);
  const after = await readArchivedRange(context.objectStore, source, part.end, endOffset);
  const remote = Buffer.concat([before, archived, after]);
  const mergeCopies = isCompactedName(source.name)
    ? createCompactedMerger(context, source)
    : await createCommitLogMerger(context, source, part);
  const merged = Buffer.from(remote);
  const result = {
    localRepairs: new Map<number, Buffer>(),
    corruptPages: new Map<number, number>(),
    isDiverged: false,
  };
  for (let start = 0; start < local.length; start += PAGE_BYTES) {
    const fileOffset = firstOffset + start;
    const [localPage, remotePage] = [local, remote].map((bytes) => bytes.subarray(start, start + PAGE_BYTES));
    if (!verifiesAllPages && localPage.equals(remotePage)) continue;
    const fallback = remotePage.some((byte) => byte !== 0) ? remotePage : localPage;
    const page = (await mergeCopies(localPage, remotePage, fallback, fileOffset)) ?? {
      bytes: fallback,
      validBytes: 0,
      isDiverged: false,
    };
    merged.set(page.bytes, start);
    result.isDiverged ||= page.isDiverged;
    if (page.validBytes < localPage.length) result.corruptPages.set(fileOffset, page.validBytes);
    else if (!page.bytes.equals(localPage)) result.localRepairs.set(fileOffset, page.bytes);
  }
  return { ...result, bytes: merged.subarray(part.start - firstOffset, part.end - firstOffset) };
}

/** Returns undefined if no byte of the page at `fileOffset` is valid. */
type PageMerger = (
  local: Buffer,
  archived: Buffer,
  fallback: Buffer,
  fileOffset: number,
) => Promise<MergedPage | undefined>;

async function createCommitLogMerger(context: ArchiveContext, source: ArchivedFile, part: Part): Promise<PageMerger> {
  const headerPage = await mergeHeaderPage(context, source);
  return async (local, archived, fallback, fileOffset) => {
    if (!headerPage || fileOffset === 0) return headerPage;
    // A frame that spans two parts may have one intact half in each copy, so spliced copies are tried too.
    const mixedPages = [part.start - fileOffset, part.end - fileOffset]
      .filter((boundary) => boundary > 0 && boundary < local.length)
      .flatMap((boundary) => [spliceBuffers(local, archived, boundary), spliceBuffers(archived, local, boundary)]);
    return mergePage([local, archived, ...mixedPages], fallback, headerPage.salt, fileOffset);
  };
}

function createCompactedMerger({ objectStore }: ArchiveContext, source: ArchivedFile): PageMerger {
  const merger = new CompactedPageMerger(source.name, getFileSize(source.parts), [
    (fileOffset) => readLocalPage(source.file, fileOffset),
    (fileOffset) => readArchivedRange(objectStore, source, fileOffset, fileOffset + PAGE_BYTES),
  ]);
  return (local, archived, _fallback, fileOffset) => merger.mergePage([archived, local], fileOffset);
}

const spliceBuffers = (head: Buffer, tail: Buffer, boundary: number): Buffer =>
  Buffer.concat([head.subarray(0, boundary), tail.subarray(boundary)]);

/** Returns the archived bytes of the file from `startOffset` to `endOffset`, with zeros for missing objects. */
async function readArchivedRange(
  objectStore: ObjectStore,
  { name, parts }: ArchivedFile,
  startOffset: number,
  endOffset: number,
): Promise<Buffer> {
  const bytes = Buffer.alloc(endOffset - startOffset);
  for (const slice of sliceByPart(name, parts, bytes, startOffset)) await readArchivedBytes(objectStore, ...slice);
  return bytes;
}

/** Returns undefined if neither copy has a valid header of this segment. */
async function mergeHeaderPage(
  context: ArchiveContext,
  source: ArchivedFile,
): Promise<(MergedPage & FileHeader) | undefined> {
  const local = Buffer.alloc(FILE_HEADER_BYTES);
  await readLocalBytes(source.file, local, 0);
  const [first, second] = [local, await readArchivedRange(context.objectStore, source, 0, FILE_HEADER_BYTES)].flatMap(
    (bytes) => {
      const header = decodeFileHeader(SEGMENT_MAGIC, bytes, source.name);
      const isOwn =
        header?.firstPage === parsePageNumber(source.name) && header.storeId === context.manifest.current?.storeId;
      return isOwn ? { header, bytes } : [];
    },
  );
  if (!first) return undefined;
  const isDiverged = second !== undefined && !second.bytes.equals(first.bytes);
  return { ...first.header, bytes: Buffer.concat([first.bytes], PAGE_BYTES), validBytes: PAGE_BYTES, isDiverged };
}
