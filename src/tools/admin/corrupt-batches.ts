// Infers the contents of the gaps in a batch group. Corrupt bytes are used to decode effects, but never as payloads.
import { isDeepStrictEqual } from 'node:util';
import type { Extent, Position } from '../../base/position.ts';
import { getNextFrameOffset, HEADER_BYTES } from '../../log/frame.ts';
import { PLACEHOLDER_RESOLVER } from '../../types/effect-reader.ts';
import { type BatchGroup, decodeEffects, decodePlacement, type EntryPlacement, getPayloadExtent } from './batches.ts';
import type { SegmentImage, Span } from './segment-image.ts';
import { parseStoredEntries, type StoredEntry } from './stored-entry.ts';

/** An upper bound on the size of an add or move effect. */
const EDGE_BYTES = 64;

interface CorruptionAnalysis {
  /** Whether the gaps may have contained arbitrary effects. */
  readonly losesEffects: boolean;
  /** The adds and moves that could be decoded from each gap. Their streams are placeholders. */
  readonly unverifiedEffects: Map<Span, EntryPlacement[]>;
  /** Intact entries whose add effect is lost, so that their stream is unknown. */
  readonly orphans: StoredEntry[];
  /** Whether every payload byte belongs to an entry whose stream and ID are known. */
  readonly isAccountedFor: boolean;
}

export function analyzeCorruptBatches(image: SegmentImage, batches: BatchGroup): CorruptionAnalysis {
  const placements = batches.ranges
    .flatMap((range) => [...decodeEffects(batches, range, PLACEHOLDER_RESOLVER)])
    .filter((effect) => effect.kind === 'add' || effect.kind === 'move');
  const gaps = batches.ranges.flatMap(({ gap }) => gap ?? []).filter(({ start, end }) => end - start > HEADER_BYTES);
  const unknownGaps = gaps.filter((gap) => !isWithinPayloads(image, gap, placements));
  const placedPositions = new Set<number>(placements.map(({ position }) => position));
  const firstPosition = image.getPosition(batches.ranges[0].gap?.start ?? batches.ranges[0].offset);
  const repairedGaps = new Set(unknownGaps.filter((gap) => image.repairFrame(gap)));
  // A corrupt key number could assign an intact entry to the wrong stream, so an effect with an intact payload is
  // usable only if `repairFrame` corrected its gap.
  const isUsable = (gap: Span, placement: EntryPlacement): boolean =>
    !placedPositions.has(placement.position) && (repairedGaps.has(gap) || !image.isIntact(placement));
  const findUsablePlacements = (gap: Span) =>
    findPlacements(image, gap, firstPosition).filter((effect) => isUsable(gap, effect));
  const unverifiedEffects = new Map(unknownGaps.map((gap) => [gap, findUsablePlacements(gap)]));
  const known = [...placements, ...[...unverifiedEffects.values()].flat()];
  const knownPositions = new Set<number>(
    known.filter((extent) => image.isIntact(extent)).map(({ position }) => position),
  );
  const intact = mergeExtents(batches.frames.map((frame) => getPayloadExtent(image, frame)));
  const unverifiedPayloads = gaps.map((gap) =>
    unknownGaps.includes(gap) ? readUnverifiedPayloads(image, gap) : [toExtent(image, gap)],
  );
  const orphans = intact.flatMap((run) =>
    [...parseStoredEntries(image.readText(run))].filter(({ offset }) => !knownPositions.has(run.position + offset)),
  );
  const payloads = mergeExtents([...intact, ...unverifiedPayloads.flatMap((extents) => extents ?? [])]);
  const isAccountedFor = !unverifiedPayloads.includes(undefined) && isDeepStrictEqual(payloads, mergeExtents(known));
  return { losesEffects: unknownGaps.length > 0, unverifiedEffects, orphans, isAccountedFor };
}

/** True if payloads of one batch surround `gap`, which then cannot contain effects. */
function isWithinPayloads(image: SegmentImage, gap: Span, placements: readonly Extent[]): boolean {
  const { position, length } = toExtent(image, gap);
  return mergeExtents(placements).some(
    (run) => run.position <= position && position + length < run.position + run.length,
  );
}

function toExtent(image: SegmentImage, { start, end }: Span): Extent {
  return { position: image.getPosition(start), length: image.getPosition(end) - image.getPosition(start) };
}

function findPlacements(image: SegmentImage, { start, end }: Span, firstPosition: number): EntryPlacement[] {
  const file = image.buffer.slice();
  // An effect may span a frame header at either end of the gap.
  const bytes = Buffer.concat([
    file.subarray(start - EDGE_BYTES, start),
    file.subarray(start + HEADER_BYTES, end),
    file.subarray(end + HEADER_BYTES, end + HEADER_BYTES + EDGE_BYTES),
  ]);
  const found: EntryPlacement[] = [];
  for (let offset = 0; offset < bytes.length; offset++) {
    const placement = decodePlacement(image, bytes, offset);
    if (placement && placement.position >= firstPosition) found.push(placement);
  }
  return found;
}

/** Returns the payload extents in the unverified frame headers, or undefined unless the frames exactly fill `gap`. */
function readUnverifiedPayloads(image: SegmentImage, gap: Span): Extent[] | undefined {
  const payloads: Extent[] = [];
  for (let start = gap.start; start !== gap.end;) {
    const frame = start < gap.end && image.codec.readUnverifiedFrame(start);
    if (!frame) return undefined;
    payloads.push(getPayloadExtent(image, { start, ...frame }));
    start = getNextFrameOffset(frame.end);
  }
  return payloads;
}

/** Sorts `extents` by position, and merges adjacent ones. */
function mergeExtents(extents: readonly Extent[]): Extent[] {
  const runs: Array<{ position: Position; length: number }> = [];
  for (const { position, length } of extents.toSorted((a, b) => a.position - b.position)) {
    const last = runs.at(-1);
    if (last && last.position + last.length === position) last.length += length;
    else if (length > 0) runs.push({ position, length });
  }
  return runs;
}
