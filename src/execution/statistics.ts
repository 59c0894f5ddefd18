import { randomBytes } from 'node:crypto';
import type { Denial } from './access/permissions.ts';

const NO_DENIALS: Record<Denial | 'password', number> = { password: 0, database: 0, command: 0, key: 0, channel: 0 };

/** Counters for INFO, since the daemon started or CONFIG RESETSTAT ran. */
export class Statistics {
  readonly startedAtMs: number;
  readonly runId = randomBytes(20).toString('hex');
  lastClientId = 0;
  connectionsReceived = 0;
  connectionsRejected = 0;
  connectedClients = 0;
  /** The total size of all clients' unread input, queued commands and unsent replies. */
  clientBufferBytes = 0;
  receivedBytes = 0;
  sentBytes = 0;
  entriesRead = 0;
  /** `keyHits` and `keyMisses` count the key lookups of read-only commands. */
  keyHits = 0;
  keyMisses = 0;
  denials = { ...NO_DENIALS };
  /** The number of error replies per error code. */
  readonly errors = new Map<string, number>();

  constructor(startedAtMs: number) {
    this.startedAtMs = startedAtMs;
  }

  reset(): void {
    this.connectionsReceived = this.connectionsRejected = 0;
    this.receivedBytes = this.sentBytes = this.entriesRead = this.keyHits = this.keyMisses = 0;
    this.denials = { ...NO_DENIALS };
    this.errors.clear();
  }

  countError(message: string): void {
    const [code] = message.split(' ', 1);
    this.errors.set(code, (this.errors.get(code) ?? 0) + 1);
  }
}
