import { expect, test } from 'vitest';
import { EventOrderChecker, formatEvent } from '../../bench/http/event-order.ts';
import { Backlog } from '../../bench/traffic/fillers.ts';

const backlog = new Backlog(['s'], 3);
const createEvent = (number: number) => formatEvent(backlog, number);

function countReceived(...chunks: string[]): number {
  const order = new EventOrderChecker(createEvent);
  for (const chunk of chunks) order.consumeChunk(chunk);
  return order.received;
}

const joinEvents = (...events: string[]) => events.map((each) => `${each}\n\n`).join('');

test('counts complete events at every split offset', () => {
  const text = joinEvents(': heartbeat', createEvent(1), createEvent(2), ': heartbeat', createEvent(3));
  for (let index = 0; index <= text.length; index++)
    expect(countReceived(text.slice(0, index), text.slice(index))).toBe(3);
  expect(countReceived(text.slice(0, -1))).toBe(2);
});

test.each([
  ['skipped', createEvent(3)],
  ['repeated', createEvent(1)],
  ['altered', createEvent(2).replace('dev-', 'dew-')],
  ['replaced by a notice', 'event: trimmed\ndata: {}'],
  ['hidden behind a comment', `: heartbeat\n${createEvent(1)}`],
])('an entry that is %s fails the reader', (_, second) => {
  expect(() => countReceived(joinEvents(createEvent(1), second))).toThrow(/expected entry 2/);
});
