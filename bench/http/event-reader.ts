import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { expectCount } from '../checks.ts';
import { STALL_MS } from '../load.ts';
import { waitForStep } from '../wait-for-step.ts';
import { getStreamPath } from './access.ts';
import type { EventOrderChecker } from './event-order.ts';

const CATCH_UP_TIMEOUT_MS = 120_000;

/** An SSE reader that starts at a stream's first entry. Paused until `resume` is called. */
export class EventReader {
  private readonly response: IncomingMessage;
  private readonly order: EventOrderChecker;
  private failure: Error | undefined;

  static async open(origin: string, key: string, order: EventOrderChecker): Promise<EventReader> {
    const request = get(`${origin}${getStreamPath(key)}/events?after=0`, { agent: false });
    const [response]: IncomingMessage[] = await once(request, 'response', { signal: AbortSignal.timeout(STALL_MS) });
    expectCount('the status of an event stream', response.statusCode ?? 0, 200);
    const reader = new EventReader(response, order);
    request.on('error', (error) => reader.fail(error));
    return reader;
  }

  private constructor(response: IncomingMessage, order: EventOrderChecker) {
    this.response = response;
    this.order = order;
    response.on('close', () => this.fail(new Error('the server ended an event stream')));
  }

  /** Returns the number of entries received. Throws after an unexpected event or a disconnect. */
  getReceivedCount(): number {
    if (this.failure) throw this.failure;
    return this.order.received;
  }

  resume(): void {
    this.response.setEncoding('latin1').on('data', (text: string) => {
      try {
        this.order.consumeChunk(text);
      } catch (error) {
        this.fail(error as Error);
      }
    });
  }

  close(): void {
    this.response.destroy();
  }

  private fail(error: Error): void {
    this.failure ??= error;
    this.close();
  }
}

export async function expectAllReceive(readers: readonly EventReader[], entries: number): Promise<void> {
  const hasReceivedAll = async () => readers.every((reader) => reader.getReceivedCount() >= entries);
  await waitForStep('reading the events', hasReceivedAll, CATCH_UP_TIMEOUT_MS);
  for (const reader of readers) expectCount('entries that a reader got', reader.getReceivedCount(), entries);
}
