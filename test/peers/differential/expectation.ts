import { type Frame, toReply } from '../../../src/client/decoder.ts';

/** With `tolerance`, matches any integer within that distance of the expected one. */
export interface Expectation extends Frame {
  items?: Expectation[];
  tolerance?: number;
}

export const getItems = (frame: Expectation): Expectation[] => frame.items ?? [];

/** Compares wire types too: a simple string differs from a bulk string, and a null array from a null string. */
export function matchesExpectation(actual: Frame, expected: Expectation): boolean {
  if (actual.type !== expected.type) return false;
  if (expected.tolerance === Number.POSITIVE_INFINITY) return true;
  if (expected.tolerance !== undefined) {
    const value = Number(toReply(actual));
    return value >= 0 && Math.abs(value - Number(toReply(expected))) <= expected.tolerance;
  }
  if (expected.bytes) return expected.bytes.equals(actual.bytes);
  const [actualItems, expectedItems] = [getItems(actual), getItems(expected)];
  return (
    actualItems.length === expectedItems.length &&
    expectedItems.every((item, index) => matchesExpectation(actualItems[index], item))
  );
}

/** Formats a frame on one line, with its wire types and tolerances. */
export function describeFrame({ type, bytes, items, tolerance }: Expectation): string {
  if (tolerance !== undefined) return Number.isFinite(tolerance) ? `:${bytes}±${tolerance}` : ':any';
  if (items) return `${type}[${items.map(describeFrame).join(' ')}]`;
  return type === '$' ? JSON.stringify(String(bytes)) : `${type}${bytes ?? ''}`;
}
