/** Entry fields are derived from a number, so that checks can recompute the expected reply. */
import { createArray } from './encoding.ts';
import { hashToRange } from './random.ts';

export const PAYLOAD_BYTES = 100;
const LETTERS_BYTES = 1 << 16;
const LETTERS = Buffer.from(createArray(LETTERS_BYTES, (index) => 0x61 + hashToRange(index, 26))).toString('latin1');

/** Returns alternating field names and values. */
export type FieldsFactory = (number: number) => string[];

function generateLetters(seed: number, length: number): string {
  const from = hashToRange(seed, LETTERS_BYTES);
  return LETTERS.slice(from, from + length).padEnd(length, LETTERS);
}

/** Returns a factory of sensor readings: two short fields and a payload of random letters. */
export function createReadingFactory(payloadBytes = PAYLOAD_BYTES): FieldsFactory {
  return (number) => {
    const [sensor, celsius] = [`dev-${hashToRange(number, 100)}`, String(hashToRange(~number, 45))];
    return ['sensor', sensor, 'celsius', celsius, 'payload', generateLetters(number, payloadBytes)];
  };
}

/** Returns a reading's mean size: 20 bytes of field names, 5.9 of `sensor`, 1.8 of `celsius`, and `payloadBytes`. */
export function getEntryBytes(payloadBytes: number): number {
  return 27.7 + payloadBytes;
}

/** Creates entries with `fields` fields named `f0`, `f1` and so on. */
export function createRecordFactory(fields: number, valueBytes: number): FieldsFactory {
  return (number) =>
    createArray(fields, (index) => [`f${index}`, generateLetters(number * fields + index, valueBytes)]).flat();
}

export function getStreamKey(index: number): string {
  return `s${index}`;
}
