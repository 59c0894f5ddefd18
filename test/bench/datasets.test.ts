import { zstdCompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { computeSum } from '../../bench/statistics.ts';
import { ORDER_EVENTS, RANDOM_VALUES, SENSOR_READINGS, TimestampedBacklog } from '../../bench/traffic/datasets.ts';
import { createArray } from '../../bench/traffic/encoding.ts';

const ENTRY_COUNT = 5000;
const UUID = /[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}/g;

test.each([
  ['sensor readings', SENSOR_READINGS, 1.5],
  ['order events', ORDER_EVENTS, 40],
  ['random values', RANDOM_VALUES, 1024],
])('%s are reproducible, and have their declared size and a minimum entropy', (_, dataset, minCompressedBytes) => {
  const generateValues = () =>
    createArray(ENTRY_COUNT, (number) =>
      dataset
        .createFields(number)
        .filter((_, index) => index % 2)
        .join(''),
    );
  const values = generateValues();
  expect(generateValues()).toEqual(values);
  expect(computeSum(values.map(({ length }) => length)) / ENTRY_COUNT / dataset.valueBytes).toBeCloseTo(1, 2);
  const compressed = zstdCompressSync(Buffer.from(values.join(''), 'latin1'));
  expect(compressed.length / ENTRY_COUNT).toBeGreaterThanOrEqual(minCompressedBytes);
});

test('order events are JSON, with two UUIDs that no other event has', () => {
  const events = createArray(ENTRY_COUNT, (number) => JSON.parse(ORDER_EVENTS.createFields(number)[1]));
  expect(new Set(JSON.stringify(events).match(UUID)).size).toBe(2 * ENTRY_COUNT);
});

test("a stream's IDs are 1 to 19 ms apart", () => {
  const backlog = new TimestampedBacklog(SENSOR_READINGS, 3, ENTRY_COUNT);
  const gaps = createArray(
    ENTRY_COUNT,
    (index) => backlog.getTimestamp(1, index + 2) - backlog.getTimestamp(1, index + 1),
  );
  expect(new Set(gaps)).toEqual(new Set(createArray(19, (index) => index + 1)));
});
