// Detects files that belong to another data directory or have the wrong name. The frames of such a file are valid, so
// only the file header shows the mismatch.

import { createDirectoryView } from '../../disk/directory-view.ts';
import type { Disk, DiskFile } from '../../disk/disk.ts';
import { withFile } from '../../disk/files.ts';
import { countBlocks, readPayloadBytes } from '../../log/compacted/layout.ts';
import { decodeFileHeader, FILE_HEADER_BYTES, type FileHeader } from '../../log/file-header.ts';
import { PAGE_BYTES } from '../../log/frame.ts';
import { COMPACTED_NAME, CompactedSegment, SEGMENT_NAME, Segment } from '../../log/segment.ts';
import { SHUTDOWN_MARKER_NAME } from '../../log/shutdown-marker.ts';
import { formatSnapshotName, parseSnapshotPages } from '../../storage/snapshot/snapshot-file.ts';
import { createCorruptionFinding, type Finding } from './findings.ts';
import { ignoreCorruptionError } from './segment-image.ts';

const ANY_MAGIC = '';

export interface StoreFileView {
  /** The files with the majority store ID, each under its correct name. */
  readonly disk: Disk;
  /** The findings for foreign and misnamed files, for a recovery that replays from `fromPage`. */
  listFindings(fromPage: number): Finding[];
}

/** Lists the commit log's segments. */
export function listSegmentNames(names: readonly string[]): string[] {
  return names.filter((name) => SEGMENT_NAME.test(name)).sort();
}

export function listCompactedNames(names: readonly string[]): string[] {
  return names.filter((name) => COMPACTED_NAME.test(name)).sort();
}

/** Lists the commit log's segments in order, then the snapshots, the compacted segments and the shutdown marker. */
export async function listStoreFiles(disk: Disk): Promise<string[]> {
  const names = await disk.list();
  const markerNames = names.filter((name) => name === SHUTDOWN_MARKER_NAME);
  return [
    ...listSegmentNames(names),
    ...parseSnapshotPages(names).map(formatSnapshotName),
    ...listCompactedNames(names),
    ...markerNames,
  ];
}

export async function createStoreFileView(disk: Disk): Promise<StoreFileView> {
  const headers = new Map<string, FileHeader | undefined>();
  for (const name of await listStoreFiles(disk))
    headers.set(name, await withFile(disk, name, 'read', (file) => readFileHeader(file, disk.getPath(name))));
  const storeId = findMajorityStoreId(headers.values());
  const realNames = new Map<string, string>();
  const unexpectedFiles: Array<{ file: string; header: FileHeader; expectedName?: string }> = [];
  for (const [file, header] of headers) {
    const expectedName = header ? await findExpectedName(disk, file, header) : file;
    if (header && header.storeId !== storeId) unexpectedFiles.push({ file, header });
    else if (header && expectedName !== file) unexpectedFiles.push({ file, header, expectedName });
    else realNames.set(file, file);
  }
  for (const { file, expectedName } of unexpectedFiles)
    if (expectedName && !realNames.has(expectedName)) realNames.set(expectedName, file);
  const lastName = listSegmentNames([...headers.keys()]).at(-1);
  return {
    disk: createDirectoryView(
      disk,
      async () => [...realNames.keys()],
      (name) => realNames.get(name) ?? name,
    ),
    listFindings: (fromPage) =>
      unexpectedFiles.map(({ file, header, expectedName }) => {
        const isRemapped = expectedName !== undefined && realNames.get(expectedName) === file;
        const misnamedMessage = isRemapped ? `misnamed: expected ${expectedName}` : `duplicate of ${expectedName}`;
        const preventsStartup =
          file === SHUTDOWN_MARKER_NAME
            ? !lastName || header.firstPage > parsePage(lastName)
            : !COMPACTED_NAME.test(file) && Math.max(parsePage(file), isRemapped ? header.firstPage : 0) >= fromPage;
        const problem = expectedName ? misnamedMessage : 'belongs to another data directory';
        return createCorruptionFinding(file, problem, preventsStartup);
      }),
  };
}

async function findExpectedName(disk: Disk, name: string, { firstPage }: FileHeader): Promise<string> {
  if (SEGMENT_NAME.test(name)) return new Segment(firstPage, 0).name;
  if (!COMPACTED_NAME.test(name)) return name;
  const page = Buffer.alloc(PAGE_BYTES);
  await withFile(disk, name, 'read', (file) => file.read(page, 0).catch(ignoreCorruptionError));
  // The header checksum does not cover the payload size, so verify the page checksum, which is seeded with the name.
  const segment = new CompactedSegment(firstPage, countBlocks(readPayloadBytes(page)), 0);
  return segment.checksums.isValid(page, 0) ? segment.name : name;
}

export const parsePage = (name: string): number => Number.parseInt(name, 10);

/** Returns undefined if the header is corrupt or unreadable. */
export async function readFileHeader(file: DiskFile, path: string): Promise<FileHeader | undefined> {
  const bytes = Buffer.alloc(FILE_HEADER_BYTES);
  await file.read(bytes, 0).catch(ignoreCorruptionError);
  return decodeFileHeader(ANY_MAGIC, bytes, path);
}

/** On a tie, returns the store ID that occurs first. */
function findMajorityStoreId(headers: Iterable<FileHeader | undefined>): string | undefined {
  const counts = new Map<string, number>();
  for (const header of headers) if (header) counts.set(header.storeId, (counts.get(header.storeId) ?? 0) + 1);
  return [...counts].sort(([, a], [, b]) => b - a)[0]?.[0];
}
