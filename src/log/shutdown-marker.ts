// A sync marker is adjacent to its batch, so the loss of the last pages removes both and looks like a torn write. A
// clean shutdown therefore also records the synced offset in a separate file. The log is never truncated below that
// offset, so the record stays valid after later starts and crashes.
import type { Logger } from '../base/logger.ts';
import type { Disk } from '../disk/disk.ts';
import { ignoreDiskFull, isForeignFile, withFile, writeFileAtomically } from '../disk/files.ts';
import type { CorrectionListener } from './bit-errors.ts';
import { decodeFileHeader, encodeFileHeader, FILE_HEADER_BYTES, type FileHeader } from './file-header.ts';

const MAGIC = 'MILLSTOP';
export const SHUTDOWN_MARKER_NAME = 'last-stop';

/**
 * Records `syncedBytes` in the shutdown marker. Writes nothing if the disk is full, or if a file that millrace did not
 * create has the marker's name.
 */
export async function writeShutdownMarker(disk: Disk, segmentHeader: FileHeader, syncedBytes: number): Promise<void> {
  if (await isForeignFile(disk, SHUTDOWN_MARKER_NAME, MAGIC, FILE_HEADER_BYTES)) return;
  const bytes = encodeFileHeader(MAGIC, { ...segmentHeader, syncedBytes });
  await writeFileAtomically(disk, SHUTDOWN_MARKER_NAME, (file) => file.write(bytes, 0)).catch(ignoreDiskFull);
}

export async function readShutdownMarker(disk: Disk, logger: Pick<Logger, 'warn'>, onCorrected?: CorrectionListener) {
  if (!(await disk.list()).includes(SHUTDOWN_MARKER_NAME)) return undefined;
  const bytes = Buffer.alloc(FILE_HEADER_BYTES);
  await withFile(disk, SHUTDOWN_MARKER_NAME, 'read', (file) => file.read(bytes, 0));
  const marker = decodeFileHeader(MAGIC, bytes, disk.getPath(SHUTDOWN_MARKER_NAME), onCorrected);
  if (!marker) logger.warn({ file: disk.getPath(SHUTDOWN_MARKER_NAME) }, 'ignored a corrupt shutdown marker');
  return marker;
}
