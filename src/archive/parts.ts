// An archived file is a sequence of parts, each an immutable object. Each upload of a segment appends a part, so under
// load each byte is uploaded once.
import { PAGE_BYTES } from '../log/frame.ts';
import { COMPACTED_NAME, SEGMENT_NAME, Segment } from '../log/segment.ts';

/** Each part's end offset, and the epoch of the writer that uploaded it. */
export type Parts = ReadonlyArray<readonly [end: number, epoch: number]>;

/** Commit log segments, compacted segments and snapshots, by name. */
export type Files = ReadonlyMap<string, Parts>;

export interface Part {
  readonly object: string;
  readonly start: number;
  readonly end: number;
}

const OBJECT_NAME = /^(\d{16}\.(?:log|snapshot|\d+\.blocks)|catalog|probe)\.[\da-f-]+\.(\d+)$/;

export const getFileSize = (parts: Parts = []): number => parts.at(-1)?.[0] ?? 0;

export const parsePageNumber = (name: string): number => Number.parseInt(name, 10);

export const isCompactedName = (name: string): boolean => COMPACTED_NAME.test(name);

export function listPartObjects(name: string, parts: Parts = []): Part[] {
  return parts.map(([end, epoch], index) => {
    const start = parts[index - 1]?.[0] ?? 0;
    return { object: `${name}.${start}-${end}.${epoch}`, start, end };
  });
}

/** Splits a read of `target` from `offset` of the file `name` into one read per object. */
export function sliceByPart(name: string, parts: Parts, target: Uint8Array, offset: number) {
  return listPartObjects(name, parts).flatMap(({ object, start, end }) => {
    const [from, to] = [Math.max(start, offset), Math.min(end, offset + target.length)];
    return from < to ? [[object, target.subarray(from - offset, to - offset), from - start] as const] : [];
  });
}

/** Returns undefined for the manifest and for objects that millrace did not create. */
export function parseObjectName(object: string): { file: string; epoch: number } | undefined {
  const [, file, epoch] = OBJECT_NAME.exec(object) ?? [];
  return file ? { file, epoch: Number(epoch) } : undefined;
}

export function sumFileSizes(files: Files): number {
  let bytes = 0;
  for (const parts of files.values()) bytes += getFileSize(parts);
  return bytes;
}

/** Returns the name of the segment after the sealed segment `name` of `size` bytes. */
export function getSuccessorName(name: string, size: number): string {
  return new Segment(new Segment(parsePageNumber(name), size).endPage, 0).name;
}

export interface FileSummary {
  /** The name of the last commit log segment. */
  readonly lastSegment: string | undefined;
  /** The log offset at which the archived commit log ends. */
  readonly logEnd: number;
  /** The snapshot file names, oldest first. */
  readonly snapshots: readonly string[];
}

export function summarizeFiles(files: Files): FileSummary {
  let lastSegment: string | undefined;
  const snapshots: string[] = [];
  for (const name of files.keys()) {
    if (name.endsWith('.snapshot')) snapshots.push(name);
    else if (SEGMENT_NAME.test(name) && name > (lastSegment ?? '')) lastSegment = name;
  }
  const logEnd = lastSegment ? parsePageNumber(lastSegment) * PAGE_BYTES + getFileSize(files.get(lastSegment)) : 0;
  return { lastSegment, logEnd, snapshots: snapshots.sort() };
}

export const isSmall = (bytes: number, partBytes: number): boolean => bytes < partBytes / 4;

/**
 * Returns `parts` extended to `size`. A new part is merged with the preceding small parts of at most twice its size, or
 * with all preceding small parts if `isFinal`. This keeps both the part count and the number of uploads per byte low.
 */
export function extendParts(parts: Parts, size: number, isFinal: boolean, epoch: number, partBytes: number): Parts {
  if (getFileSize(parts) >= size) return parts;
  const extended = [...parts];
  while (extended.length > 0) {
    const lastBytes = getFileSize(extended) - (extended.at(-2)?.[0] ?? 0);
    if (!isSmall(lastBytes, partBytes) || (!isFinal && lastBytes > 2 * (size - getFileSize(extended)))) break;
    extended.pop();
  }
  while (getFileSize(extended) < size) extended.push([Math.min(size, getFileSize(extended) + partBytes), epoch]);
  return extended;
}
