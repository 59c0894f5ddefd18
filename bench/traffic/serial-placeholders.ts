/** Fixed-width placeholders in pre-encoded commands, which are overwritten with digits before each send. */
import type { Batch } from './encoding.ts';

const DIGITS = 10;
const ZERO = 0x30;

/** Placeholder for a connection's XADD counter, which starts at `FIRST_SERIAL`. */
export const SERIAL = '#'.repeat(DIGITS);
/** Placeholder for the serial of the oldest entry to retain. */
export const OLDEST_SERIAL = '%'.repeat(DIGITS);
/** The initial value of `SERIAL`, high enough that the value of `OLDEST_SERIAL` also has ten digits. */
export const FIRST_SERIAL = 1_100_000_000;

export class BatchTemplate {
  private readonly batch: Batch;
  private readonly serialOffsets: number[];
  private readonly oldestOffsets: number[];

  constructor(batch: Batch) {
    this.batch = batch;
    this.serialOffsets = findOffsets(SERIAL, batch.bytes);
    this.oldestOffsets = findOffsets(OLDEST_SERIAL, batch.bytes);
  }

  /** Numbers the batch's XADDs from `serial`, each retaining the last `retainedCount` entries. */
  writeSerials(serial: number, retainedCount: number): Batch {
    writeSequence(this.batch.bytes, this.serialOffsets, serial);
    writeSequence(this.batch.bytes, this.oldestOffsets, serial - retainedCount + 1);
    return this.batch;
  }
}

function findOffsets(placeholder: string, bytes: Buffer): number[] {
  const positions = [];
  for (let offset = bytes.indexOf(placeholder); offset >= 0; offset = bytes.indexOf(placeholder, offset + DIGITS))
    positions.push(offset);
  return positions;
}

function writeSequence(bytes: Buffer, positions: readonly number[], first: number): void {
  for (let index = 0; index < positions.length; index++) {
    let rest = first + index;
    for (let digit = DIGITS - 1; digit >= 0; digit--) {
      bytes[positions[index] + digit] = ZERO + (rest % 10);
      rest = (rest / 10) | 0;
    }
  }
}
