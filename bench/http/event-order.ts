import type { Backlog } from '../traffic/fillers.ts';
import { toEntryObject } from './bodies.ts';

const EVENT_END = '\n\n';
const MAX_QUOTED_CHARS = 80;

/** Formats the SSE event for entry `number` of `backlog`. */
export function formatEvent(backlog: Backlog, number: number): string {
  const entry = toEntryObject(backlog.getEntry(0, number));
  return `id: ${entry.id}\ndata: ${JSON.stringify(entry)}`;
}

/** Checks that an SSE stream, split at any offset, has events 1, 2, 3 and so on, with only comments between. */
export class EventOrderChecker {
  received = 0;
  private readonly getExpectedEvent: (number: number) => string;
  private partialEvent = '';

  constructor(getExpectedEvent: (number: number) => string) {
    this.getExpectedEvent = getExpectedEvent;
  }

  consumeChunk(text: string): void {
    const events = (this.partialEvent + text).split(EVENT_END);
    this.partialEvent = events.pop() ?? '';
    for (const event of events) {
      if (event === this.getExpectedEvent(this.received + 1)) this.received++;
      else if (!event.startsWith(':') || event.includes('\n')) {
        throw new Error(
          `expected entry ${this.received + 1}, but received ${JSON.stringify(event.slice(0, MAX_QUOTED_CHARS))}`,
        );
      }
    }
  }
}
