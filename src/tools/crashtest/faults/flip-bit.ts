// Selects bits mostly in live entries and in the tail of the newest file, because most other bytes are preallocated
// zeros or trimmed entries.
import { closeSync, lstatSync, openSync, readdirSync, readSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { KIB, MIB } from '../../../base/limits.ts';
import { createSeededRandom, type SeededRandom } from '../../../base/random.ts';

const BLOCK_BYTES = 4 * KIB;
const ZEROS = Buffer.alloc(BLOCK_BYTES);
/** The size of the range around a label, which includes the entry's ID, framing and data. */
const BYTES_BEFORE_LABEL = 64;
const BYTES_AFTER_LABEL = 96;
const TAIL_BYTES = 512;

interface ByteRange {
  readonly file: string;
  readonly start: number;
  readonly end: number;
}

/** Returns the flipped bit's location, or undefined if `dir` has no data. `label` identifies a live entry. */
export function flipOneBit(dir: string, label: string, random: SeededRandom): string | undefined {
  // Use a child generator, so that the sequence of `random` does not depend on the files' contents.
  const { nextInt, pickOne } = createSeededRandom(random.nextInt(2 ** 31));
  const files = readdirSync(dir, { recursive: true, encoding: 'utf8' })
    .sort()
    .filter((file) => lstatSync(join(dir, file)).isFile())
    .map((file) => scanFile(dir, file, label))
    .filter(({ written }) => written.length > 0);
  if (files.length === 0) return undefined;

  const entryRanges = files.flatMap(({ aroundLabel }) => aroundLabel);
  const { written } = files.reduce((latest, file) => (file.mtimeMs > latest.mtimeMs ? file : latest));
  const last = written[written.length - 1];
  const tailRanges = [{ ...last, start: Math.max(0, last.end - TAIL_BYTES) }];
  const fileRanges = pickOne(files).written;
  const ranges =
    [entryRanges, entryRanges, tailRanges, fileRanges].slice(nextInt(4)).find(({ length }) => length > 0) ?? fileRanges;
  const { file, start, end } = pickOne(ranges);
  const offset = start + nextInt(end - start);
  const bit = nextInt(8);

  const descriptor = openSync(join(dir, file), 'r+');
  const byte = Buffer.alloc(1);
  readSync(descriptor, byte, 0, 1, offset);
  byte[0] ^= 1 << bit;
  writeSync(descriptor, byte, 0, 1, offset);
  closeSync(descriptor);
  return `bit ${bit} at offset ${offset} of ${file}`;
}

/** Returns the ranges of `file` that contain non-zero data, and the ranges around `label`. */
function scanFile(dir: string, file: string, label: string) {
  const { mtimeMs, size } = lstatSync(join(dir, file));
  const written: ByteRange[] = [];
  const aroundLabel: ByteRange[] = [];
  const descriptor = openSync(join(dir, file), 'r');
  const buffer = Buffer.alloc(MIB);
  for (let base = 0; base < size; base += buffer.length) {
    const chunk = buffer.subarray(0, readSync(descriptor, buffer, 0, buffer.length, base));
    const labelOffset = chunk.indexOf(label);
    if (labelOffset >= 0) {
      const start = Math.max(0, base + labelOffset - BYTES_BEFORE_LABEL);
      aroundLabel.push({ file, start, end: Math.min(size, base + labelOffset + BYTES_AFTER_LABEL) });
    }
    for (let start = 0; start < chunk.length; start += BLOCK_BYTES) {
      const block = chunk.subarray(start, start + BLOCK_BYTES);
      if (block.equals(ZEROS.subarray(0, block.length))) continue;
      const length = block.findLastIndex((byte) => byte !== 0) + 1;
      written.push({ file, start: base + start, end: base + start + length });
    }
  }
  closeSync(descriptor);
  return { mtimeMs, written, aroundLabel };
}
