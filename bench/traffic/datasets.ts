/** Seeded entries with the entropy of production data, for measurements that depend on compression. */
import { createHash } from 'node:crypto';
import { createArray } from './encoding.ts';
import { type FieldsFactory, getStreamKey } from './entries.ts';
import { Backlog } from './fillers.ts';
import { hashToRange } from './random.ts';

/** 2026-01-01, in milliseconds. */
const START_MS = 1_767_225_600_000;
const MEAN_INTERVAL_MS = 10;
const CITIES = ['mad', 'bcn', 'lis', 'par', 'ber', 'osl', 'rom', 'ams'];
const LOCATIONS = CITIES.flatMap((city) => createArray(12, (index) => `${city}-${String(index + 1).padStart(2, '0')}`));
const ORDER_TYPES = ['created', 'paid', 'packed', 'shipped', 'delivered', 'refunded'];
const CURRENCIES = ['EUR', 'USD', 'GBP', 'NOK'];
const COUNTRIES = ['ES', 'PT', 'FR', 'DE', 'NO', 'IT', 'NL', 'US', 'GB'];
const CHANNELS = ['web', 'ios', 'android', 'store'];
const CUSTOMER_COUNT = 1_000_000;
const RANDOM_VALUE_BYTES = 1024;
const HEX_PAIRS = createArray(256, (byte) => byte.toString(16).padStart(2, '0'));

export interface Dataset {
  readonly createFields: FieldsFactory;
  /** The mean size of an entry's values. */
  readonly valueBytes: number;
}

/** Returns a pseudo-random generator seeded with `seed`. Each call returns an integer below `upperBound`. */
function createSequence(seed: number): (upperBound: number) => number {
  let state = hashToRange(seed, 2 ** 32);
  return (upperBound) => {
    state = (state + 0x9e3779b9) | 0;
    return hashToRange(state ^ seed, upperBound);
  };
}

function formatHex(word: number): string {
  return (
    HEX_PAIRS[word >>> 24] + HEX_PAIRS[(word >>> 16) & 255] + HEX_PAIRS[(word >>> 8) & 255] + HEX_PAIRS[word & 255]
  );
}

/** Returns a version 4 UUID. */
function generateUuid(getRandom: (upperBound: number) => number): string {
  const getWord = () => getRandom(2 ** 32);
  const versioned = formatHex((getWord() & ~0xf000) | 0x4000);
  const variant = formatHex((getWord() >>> 2) | 0x8000_0000);
  const middle = `${versioned.slice(0, 4)}-${versioned.slice(4)}-${variant.slice(0, 4)}-${variant.slice(4)}`;
  return `${formatHex(getWord())}-${middle}${formatHex(getWord())}`;
}

/** Entries such as `celsius 34 location mad-01`, with 45 temperatures and 96 locations drawn independently. */
export const SENSOR_READINGS: Dataset = {
  valueBytes: 7.8,
  createFields(number) {
    const location = LOCATIONS[hashToRange(~number, LOCATIONS.length)];
    return ['celsius', String(hashToRange(number, 45)), 'location', location];
  },
};

/** One JSON value with two UUIDs, an amount, a timestamp and enumerated fields. */
export const ORDER_EVENTS: Dataset = {
  valueBytes: 280,
  createFields(number) {
    const getRandom = createSequence(number);
    const chooseItem = (items: readonly string[]) => items[getRandom(items.length)];
    const createdAt = new Date(START_MS + number * MEAN_INTERVAL_MS + getRandom(MEAN_INTERVAL_MS)).toISOString();
    const json =
      `{"eventId":"${generateUuid(getRandom)}","type":"order.${chooseItem(ORDER_TYPES)}",` +
      `"orderId":"${generateUuid(getRandom)}","customerId":${getRandom(CUSTOMER_COUNT)},` +
      `"amount":${getRandom(50_000) / 100},"currency":"${chooseItem(CURRENCIES)}","quantity":${1 + getRandom(9)},` +
      `"warehouse":"${chooseItem(LOCATIONS)}",` +
      `"country":"${chooseItem(COUNTRIES)}","channel":"${chooseItem(CHANNELS)}","createdAt":"${createdAt}"}`;
    return ['event', json];
  },
};

export const RANDOM_VALUES: Dataset = {
  valueBytes: RANDOM_VALUE_BYTES,
  createFields(number) {
    const hash = createHash('shake128', { outputLength: RANDOM_VALUE_BYTES });
    return ['v', hash.update(String(number)).digest().toString('latin1')];
  },
};

/** A backlog of `dataset` whose IDs are Unix times, 1 to 19 ms apart in each stream. */
export class TimestampedBacklog extends Backlog {
  constructor(dataset: Dataset, streamCount: number, entriesPerStream: number) {
    super(createArray(streamCount, getStreamKey), entriesPerStream, dataset.createFields);
  }

  override getTimestamp(stream: number, ordinal: number): number {
    const jitterMs = hashToRange(hashToRange(ordinal * this.keys.length + stream, 2 ** 31), MEAN_INTERVAL_MS);
    return START_MS + ordinal * MEAN_INTERVAL_MS + jitterMs;
  }
}
