import { basename } from 'node:path';
import type { StoredObject } from './bucket.ts';

const PART_NAME = /^(.*\.blocks)\.(\d+)-(\d+)\.\d+$/;

/**
 * Selects the `objects` that cover each byte of the compacted segments in `fileNames` exactly once. `objects` may also
 * include the parts of deleted segments, which remain until their grace period ends.
 */
export function selectCompactedParts(objects: readonly StoredObject[], fileNames: readonly string[]): StoredObject[] {
  const parts = objects.flatMap((object) => {
    const [, segment, start, end] = PART_NAME.exec(object.key) ?? [];
    return fileNames.includes(basename(segment ?? ''))
      ? [{ object, segment, start: Number(start), end: Number(end) }]
      : [];
  });
  parts.sort((a, b) => a.segment.localeCompare(b.segment) || a.start - b.start || b.end - a.end);
  const endOffsets = new Map<string, number>();
  const selected: StoredObject[] = [];
  for (const { object, segment, start, end } of parts) {
    if (start !== (endOffsets.get(segment) ?? 0)) continue;
    endOffsets.set(segment, end);
    selected.push(object);
  }
  return selected;
}
