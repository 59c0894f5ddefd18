// Replays a batch whose corruption is confined to payloads, which replay does not read. `SegmentScanner` has verified
// the checksums of the batch's effects. A frame with a destroyed header may have contained further effects, so the
// batch's adds and moves must also cover its payloads exactly, in order.
import type { CorruptBatch, CorruptBatchHandler } from '../../log/corrupt-batch.ts';
import { EffectReader, PLACEHOLDER_RESOLVER } from '../../types/effect-reader.ts';

export function createCorruptBatchHandler(replayBatch: (effects: Buffer) => void): CorruptBatchHandler {
  return (batch) => {
    const isComplete = doEffectsCoverPayloads(batch);
    if (isComplete) replayBatch(batch.effects);
    return isComplete;
  };
}

function doEffectsCoverPayloads({ effects, payloads }: CorruptBatch): boolean {
  const reader = new EffectReader(effects, PLACEHOLDER_RESOLVER);
  let expectedPosition: number = payloads.position;
  try {
    while (!reader.isDone) {
      const effect = reader.readEffect();
      if (effect.kind !== 'add' && effect.kind !== 'move') continue;
      if (effect.position !== expectedPosition) return false;
      expectedPosition += effect.length;
    }
  } catch {
    return false;
  }
  return reader.offset === effects.length && expectedPosition === payloads.position + payloads.length;
}
