// Repairs the data directory from the archive. `Verifier` schedules these repairs.
import { getErrorMessage, isSystemError } from '../base/errors.ts';
import { ignoreMissingFile, withFile } from '../disk/files.ts';
import { PAGE_BYTES } from '../log/frame.ts';
import type { Log } from '../log/log.ts';
import { CompactedSegment, type Segment } from '../log/segment.ts';
import { PAGES_PER_READ, VerifiedPages } from '../log/verified-pages.ts';
import type { ArchiveContext } from './archive-context.ts';
import type { ReconciledPart } from './part-copies.ts';
import type { Parts } from './parts.ts';

/**
 * Writes `localRepairs` to the local file of `segment`, and records `corruptPages`. Only corrupt bytes change, so a
 * crash during the repair loses no data.
 */
export async function repairLocalSegment(
  { disk, logger }: ArchiveContext,
  { corruption, segments }: Log,
  segment: Segment,
  { localRepairs, corruptPages }: ReconciledPart,
): Promise<void> {
  const { name } = segment;
  // The file offsets of a compacted segment do not map to logical pages, so `recheckCorruptPages` updates the
  // corruption records of compacted segments.
  const isCommitLog = !(segment instanceof CompactedSegment);
  const getPage = (offset: number): number => segment.firstPage + offset / PAGE_BYTES;
  for (const [offset, validBytes] of corruptPages) {
    if (isCommitLog && !corruption.hasCorruptPageIn(getPage(offset), getPage(offset) + 1))
      corruption.add(getPage(offset), validBytes, 'both the local and the archived copy are corrupt');
  }
  if (localRepairs.size === 0 || segment.isRemoved || segments.isRemote(segment)) return;
  try {
    await withFile(disk.local, name, 'write', async (file) => {
      for (const [offset, bytes] of localRepairs) await file.write(bytes, offset);
      await file.sync();
    });
  } catch (error) {
    // The archived copy is intact, so this failure must not prevent an eviction.
    if (!isSystemError(error)) throw error;
    return logger.warn({ file: disk.getPath(name), cause: getErrorMessage(error) }, 'could not repair a segment');
  }
  if (isCommitLog) for (const offset of localRepairs.keys()) corruption.clear(getPage(offset), getPage(offset) + 1);
  logger.warn({ file: disk.getPath(name), pageCount: localRepairs.size }, 'repaired a segment from the archive');
}

/** Treats `segment` as evicted if its local file is missing, so that reads use `parts`. */
export async function replaceMissingSegment(
  { disk, logger }: ArchiveContext,
  { segments }: Log,
  segment: Segment,
  parts: Parts,
): Promise<void> {
  const { name } = segment;
  const isPresent = await withFile(disk.local, name, 'read', async () => true).catch(ignoreMissingFile);
  if (isPresent || segment.isRemoved || disk.isRemote(name)) return;
  logger.warn({ file: disk.getPath(name) }, 'a segment is missing, so reads use its archived copy');
  disk.remote.set(name, parts);
  await segments.closeHandle(segment);
  await disk.local.remove(name).catch(ignoreMissingFile);
}

/** Reads the corrupt pages of `segment` again, and clears the corruption record of each page that is now valid. */
export async function recheckCorruptPages({ segments, corruption }: Log, segment: CompactedSegment): Promise<void> {
  const pages = new VerifiedPages(segments);
  for (let first = segment.firstPage; first < segment.endPage; first += PAGES_PER_READ) {
    const end = Math.min(segment.endPage, first + PAGES_PER_READ);
    if (!corruption.hasCorruptPageIn(first, end)) continue;
    await pages.read(first, end - first);
    for (let page = first; page < end; page++) if (pages.isValid(page, 0, PAGE_BYTES)) corruption.clear(page, page + 1);
  }
}
