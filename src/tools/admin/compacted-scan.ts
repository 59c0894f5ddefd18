// Verifies the compacted segments against the index, one file at a time.
import type { Position } from '../../base/position.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import { getPageNumber } from '../../log/frame.ts';
import { isCompactedPage, type Segment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { CompactedImage } from './compacted-image.ts';
import { createCorruptionFinding } from './findings.ts';

/**
 * Yields the image of each compacted segment. A file that contradicts the index of `streams` is from a diverged copy of
 * the directory, so its `intactRanges` are cleared.
 */
export async function* scanCompactedSegments(
  segments: Segments,
  streams: Iterable<Stream>,
): AsyncGenerator<CompactedImage> {
  const leavesBySegment = groupLeavesBySegment(segments, streams);
  for (const segment of segments.compacted) {
    const image = await CompactedImage.read(segments, segment);
    for (const leaf of leavesBySegment.get(segment) ?? []) {
      const entry = leaf
        .decodeEntries()
        .find(
          (candidate) => findSegment(segments, candidate.position) === segment && image.contradictsEntry(candidate),
        );
      if (!entry) continue;
      const problem = `does not contain entry ${entry.id} at position ${entry.position}`;
      image.findings.push(createCorruptionFinding(segment.name, problem, false));
      image.intactRanges.length = 0;
      break;
    }
    yield image;
  }
}

function findSegment(segments: Segments, position: number): Segment | undefined {
  return segments.findContaining(getPageNumber(position as Position));
}

function groupLeavesBySegment(segments: Segments, streams: Iterable<Stream>): Map<Segment | undefined, EntryLeaf[]> {
  const leavesBySegment = new Map<Segment | undefined, EntryLeaf[]>();
  for (const stream of streams) {
    for (const leaf of stream.entries.iterateLeaves()) {
      leaf.computeExtent();
      if (!isCompactedPage(getPageNumber(leaf.endPosition as Position))) continue;
      const first = findSegment(segments, leaf.startPosition);
      const isInOneSegment = first && first === findSegment(segments, leaf.endPosition - 1);
      const found = isInOneSegment
        ? [first]
        : leaf.decodeEntries().map(({ position }) => findSegment(segments, position));
      for (const segment of new Set(found))
        if (!leavesBySegment.get(segment)?.push(leaf)) leavesBySegment.set(segment, [leaf]);
    }
  }
  return leavesBySegment;
}
