// Copies a data directory without coordinating with the daemon, which may be running or may start. Sealed and compacted
// segments are immutable, and are deleted only after the effects that remove their entries are written.
//
//   1  copy old segments, oldest first, until few remain; one that is deleted meanwhile is not needed
//   2  copy the rest from a consistent view, and go back to 1 if the daemon invalidates it
//   3  verify the copy, and go back to 1 if it lacks a compacted segment that the previous attempt did not need
//   4  correct the copy's flipped bits, and rebuild its corrupt pages from parity
//   5  if the daemon was running, truncate the copy's log after its last complete batch, as a clean shutdown does
import { MIB } from '../../base/limits.ts';
import type { Disk } from '../../disk/disk.ts';
import { ignoreMissingFile, withFile } from '../../disk/files.ts';
import { writeShutdownMarker } from '../../log/shutdown-marker.ts';
import { createProgressReporter, type ReadOptions } from '../../storage/recovery.ts';
import { listUnpinnedNames, PINNED_SEGMENT_COUNT, SourceChangedError, withConsistentView } from './consistent-view.ts';
import { isCorruption } from './findings.ts';
import { listSegments } from './log-scan.ts';
import { populateNewDirectory } from './new-directory.ts';
import { RepairScan } from './repair-scan.ts';
import { buildReport, type CheckReport, findLastMissingPage } from './report.ts';
import { listCompactedNames, listSegmentNames } from './store-files.ts';

const COPY_BYTES = MIB;
/** The copy is synced after every `SYNC_BYTES`, because one sync of a large file would delay the daemon's syncs. */
const SYNC_BYTES = 8 * MIB;

/** Returns the check report of the copy. `isServed` is whether a daemon had locked `source` at the start. */
export async function copyStore(
  source: Disk,
  isServed: boolean,
  target: Disk,
  options: ReadOptions,
): Promise<CheckReport> {
  const { commitLogBytes, compactedBytes } = await listSegments(source);
  return populateNewDirectory(target, async (disk) => {
    const reportProgress = createProgressReporter('copying files', commitLogBytes + compactedBytes, options);
    const copiedSegments = new Set<string>();
    for (let knownMissingPage = 0; ;) {
      const wasWritten = await copyFiles(source, disk, copiedSegments, reportProgress);
      const scan = await RepairScan.scanDirectory(disk, options);
      await scan.segments.close();
      // Retry only if `missingPage` increased: a compacted segment that the view missed is newer than all files of
      // earlier attempts. An older missing segment is missing from `source` too.
      const missingPage = findLastMissingPage(scan);
      if (missingPage > knownMissingPage) {
        knownMissingPage = missingPage;
        continue;
      }
      await scan.segments.bitErrors.flush(options.logger);
      if (isServed || wasWritten) await truncateToLastBatch(scan);
      const report = buildReport(scan);
      return { ...report, isCorrupt: report.findings.some(isCorruption) };
    }
  });
}

/** Returns whether a concurrent write was detected. Skips `copiedSegments`, the immutable files already copied. */
async function copyFiles(
  source: Disk,
  target: Disk,
  copiedSegments: Set<string>,
  reportProgress: (doneBytes: number) => void,
): Promise<boolean> {
  const buffer = new Uint8Array(COPY_BYTES);
  let doneBytes = 0;
  const copyFile = (disk: Disk, name: string): Promise<void> =>
    withFile(disk, name, 'read', (from) =>
      withFile(target, name, 'create', async (to) => {
        for (let offset = 0, length = COPY_BYTES; length === COPY_BYTES; offset += length) {
          length = await from.read(buffer, offset);
          await to.write(buffer.subarray(0, length), offset);
          if (length < COPY_BYTES || (offset + length) % SYNC_BYTES === 0) await to.sync();
          doneBytes += length;
          reportProgress(doneBytes);
        }
      }),
    );

  for (;;) {
    const oldNames = listUnpinnedNames(await source.list()).filter((name) => !copiedSegments.has(name));
    for (const name of oldNames) {
      await copyFile(source, name).catch(ignoreMissingFile);
      copiedSegments.add(name);
    }
    if (oldNames.length > PINNED_SEGMENT_COUNT) continue;
    try {
      return await withConsistentView(source, async ({ disk: view, wasWritten }) => {
        const viewNames = await view.list();
        // Unpinned files are copied first, before the daemon can delete them.
        const names = new Set([...listUnpinnedNames(viewNames), ...viewNames]);
        for (const name of await target.list()) if (!names.has(name)) await target.remove(name);
        const sealedNames = new Set([...listSegmentNames(viewNames).slice(0, -2), ...listCompactedNames(viewNames)]);
        for (const name of names.difference(copiedSegments)) {
          await copyFile(view, name);
          if (sealedNames.has(name)) copiedSegments.add(name);
        }
        return wasWritten;
      });
    } catch (error) {
      if (!(error instanceof SourceChangedError)) throw error;
    }
  }
}

/** Removes the zero fill or in-progress write after the last batch, and the finding for that write. */
async function truncateToLastBatch(scan: RepairScan): Promise<void> {
  const { logEnd, segments } = scan;
  if (!logEnd?.header) return;
  const { segment, header, offset } = logEnd;
  await withFile(segments.disk, segment.name, 'write', async (file) => {
    await file.truncate(offset);
    await file.sync();
  });
  segment.fileBytes = offset;
  await writeShutdownMarker(segments.disk, header, offset);
  scan.findings = scan.findings.filter(({ kind }) => kind !== 'unfinished write');
}
