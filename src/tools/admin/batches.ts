// Reassembles a segment's valid frames into batches. A batch is its payloads followed by its effects, so a gap loses
// effects unless it lies entirely within the payloads.
import type { Extent } from '../../base/position.ts';
import { COMMIT, HEADER_BYTES, PAGE_BYTES } from '../../log/frame.ts';
import { EffectReader, PLACEHOLDER_RESOLVER, type TargetResolver } from '../../types/effect-reader.ts';
import type { Effect } from '../../types/effects.ts';
import { ADD_CODEC, MOVE_CODEC } from '../../types/stream/entry-effects.ts';
import type { PlacedFrame, SegmentImage, Span } from './segment-image.ts';
import { encodeEntryHeader } from './stored-entry.ts';

export type EntryPlacement = Extract<Effect, { kind: 'add' | 'move' }>;

/** Contiguous encoded effects, starting at an effect boundary. The last effect may be truncated. */
interface EffectRange {
  readonly offset: number;
  readonly effects: Buffer;
  /** The gap that immediately precedes the range, if any. */
  readonly gap: Span | undefined;
}

/** The frames between two known batch boundaries. Without gaps, that is one batch. */
export interface BatchGroup {
  readonly frames: readonly PlacedFrame[];
  readonly ranges: readonly EffectRange[];
}

export function* iterateBatches(image: SegmentImage): Generator<BatchGroup> {
  const gapEndingAt = new Map(image.unresolvedGaps.map((gap) => [gap.end, gap]));
  let frames: PlacedFrame[] = [];
  for (const frame of image.frames) {
    frames.push(frame);
    if (!(frame.flags & COMMIT)) continue;
    yield { frames, ranges: splitEffectRanges(image, frames, gapEndingAt) };
    frames = [];
  }
  const lastGap = image.gaps.find(({ start }) => start === image.validEnd);
  if (!lastGap) return;
  const trailingRange = { offset: lastGap.end, effects: Buffer.alloc(0), gap: lastGap };
  yield { frames, ranges: [...splitEffectRanges(image, frames, gapEndingAt), trailingRange] };
}

function splitEffectRanges(image: SegmentImage, frames: PlacedFrame[], gapEndingAt: Map<number, Span>): EffectRange[] {
  const runs: PlacedFrame[][] = [];
  for (const frame of frames) {
    if (runs.length === 0 || gapEndingAt.has(frame.start)) runs.push([]);
    runs[runs.length - 1].push(frame);
  }
  return runs.map((run) => {
    const [{ start, effectsStart }] = run;
    const gap = gapEndingAt.get(start);
    const effects = Buffer.concat(run.map((frame) => image.buffer.slice(frame.effectsStart, frame.end)));
    // Effects follow payloads, so only a frame that starts a page and has no payloads can start inside an effect.
    const canStartMidEffect = gap && start % PAGE_BYTES === 0 && effectsStart === start + HEADER_BYTES;
    if (!canStartMidEffect) return { offset: start, effects, gap };
    const first = effects.findIndex((_, offset) => decodePlacement(image, effects, offset) !== undefined);
    return { offset: start, effects: effects.subarray(first < 0 ? effects.length : first), gap };
  });
}

/** An `EffectReader` that throws a RangeError past the end of its input, instead of reading zeros. */
class BoundedReader extends EffectReader {
  override readVarint(): number {
    const value = super.readVarint();
    if (this.offset > this.bytes.length) throw new RangeError(`effect is truncated at offset ${this.bytes.length}`);
    return value;
  }
}

/** Returns undefined unless a complete effect starts at `offset`. */
function tryDecodeEffect(bytes: Buffer, offset: number): Effect | undefined {
  const reader = new BoundedReader(bytes, PLACEHOLDER_RESOLVER);
  reader.offset = offset;
  try {
    const effect = reader.readEffect();
    return reader.offset <= bytes.length ? effect : undefined;
  } catch {
    return undefined;
  }
}

/** Yields the complete effects of `range`. The caller must apply each effect before it requests the next effect. */
export function* decodeEffects(
  { ranges }: BatchGroup,
  range: EffectRange,
  resolver: TargetResolver,
): Generator<Effect> {
  const canBeTruncated = range !== ranges.at(-1);
  for (const reader = new EffectReader(range.effects, resolver); !reader.isDone;) {
    if (canBeTruncated && !tryDecodeEffect(range.effects, reader.offset)) return;
    yield reader.readEffect();
  }
}

/** Decodes an add or move effect at `offset`. Returns undefined unless its payload starts with the effect's ID. */
export function decodePlacement(image: SegmentImage, bytes: Buffer, offset: number): EntryPlacement | undefined {
  if (bytes[offset] !== ADD_CODEC.code && bytes[offset] !== MOVE_CODEC.code) return undefined;
  const effect = tryDecodeEffect(bytes, offset) as EntryPlacement | undefined;
  if (!effect) return undefined;
  const head = encodeEntryHeader(effect.id);
  return image.readText({ position: effect.position, length: head.length }) === head ? effect : undefined;
}

export function getPayloadExtent(
  image: SegmentImage,
  { start, effectsStart }: Pick<PlacedFrame, 'start' | 'effectsStart'>,
): Extent {
  return { position: image.getPosition(start), length: effectsStart - start - HEADER_BYTES };
}
