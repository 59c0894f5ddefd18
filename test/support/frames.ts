// Offsets and layouts here come from docs/format.md, not from the code under test.
import type { Simulation } from '../../src/tools/simulator/simulation.ts';

export const PAGE_BYTES = 4096;
export const FRAME_HEADER_BYTES = 16;

export function listFrames(simulation: Simulation, name: string) {
  const bytes = Buffer.from(simulation.getFile(name).bytes);
  const frames: { start: number; effectsStart: number; end: number }[] = [];
  for (let start = PAGE_BYTES; start + FRAME_HEADER_BYTES <= bytes.length && bytes.readUInt32LE(start + 8) > 0;) {
    const end = start + FRAME_HEADER_BYTES + bytes.readUInt16LE(start + 4);
    frames.push({ start, effectsStart: start + FRAME_HEADER_BYTES + bytes.readUInt16LE(start + 6), end });
    const remainingBytes = PAGE_BYTES - (end % PAGE_BYTES);
    start = remainingBytes > FRAME_HEADER_BYTES ? end : end + remainingBytes;
  }
  return frames;
}
