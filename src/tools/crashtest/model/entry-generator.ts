import { KIB } from '../../../base/limits.ts';
import { createSeededRandom } from '../../../base/random.ts';
import { LIMITS } from '../limits.ts';

const RANDOM_POOL_BYTES = 256 * KIB;

/** Derives an entry's fields from the seed and its serial number, so that payloads need not be stored. */
export class EntryGenerator {
  private readonly randomPool: string;
  private lastSerial = 0;

  constructor(seed: number) {
    this.randomPool = createSeededRandom(seed)
      .nextBytes(RANDOM_POOL_BYTES + LIMITS.maxPayloadBytes)
      .toString('latin1');
  }

  allocateSerial(): number {
    return ++this.lastSerial;
  }

  /** Returns a byte string that is unique to entry `serial`. */
  createLabel(serial: number): string {
    return `<${serial}>`;
  }

  createFields(serial: number): string[] {
    const { nextInt } = createSeededRandom(serial);
    const start = nextInt(RANDOM_POOL_BYTES);
    const length = nextInt(nextInt(100) === 0 ? LIMITS.maxPayloadBytes : 200);
    return ['serial', this.createLabel(serial), 'data', this.randomPool.slice(start, start + length)];
  }

  parseSerial(fields: readonly string[]): number {
    return Number(fields[1]?.slice(1, -1));
  }

  /** Returns the serial number of the entry that was sent with exactly `fields`, if any. */
  findVerifiedSerial(fields: readonly string[]): number | undefined {
    const serial = this.parseSerial(fields);
    if (!Number.isInteger(serial) || serial < 1 || serial > this.lastSerial) return undefined;
    const sent = this.createFields(serial);
    return fields.length === sent.length && sent.every((field, index) => field === fields[index]) ? serial : undefined;
  }
}
