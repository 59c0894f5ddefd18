// The expected state of one stream and its consumer group. A command's effect is allowed once the command is sent,
// required after a success reply, and forbidden after an error reply. An entry has at most one command in flight, so it
// has at most two allowed states.

import { isBefore, ZERO_ID } from '../../../client/stream-id.ts';
import type { EntryGenerator } from './entry-generator.ts';
import type { Violation, ViolationKind } from './violation.ts';

/** Replaces the entry ID in a violation that concerns the whole group. */
export const GROUP_SUBJECT = 'group';

export interface Entry {
  readonly id: string;
  readonly fields: readonly string[];
}

export interface PendingOwner {
  readonly consumer: string;
  readonly deliveries: number;
}

/** A stream and its group, as read from the server. */
export interface StreamState {
  readonly entries: readonly Entry[];
  /** Entry IDs, or `GROUP_SUBJECT`, whose read failed with a corruption error. */
  readonly corruptIds: ReadonlySet<string>;
  /** Undefined if the group does not exist. */
  readonly lastDeliveredId: string | undefined;
  readonly pending: ReadonlyMap<string, PendingOwner>;
}

export interface AddRecord {
  readonly serial: number;
  readonly producer: string;
  /** The highest confirmed ID when the XADD was sent. */
  readonly afterId: string;
  /** Set when a producer or a consumer receives the ID. */
  id?: string;
  isRejected?: boolean;
  removal?: 'sent' | 'done';
}

export type DeliveryState = PendingOwner | 'acknowledged';

export interface Delivery {
  readonly id: string;
  confirmed: DeliveryState;
  inFlight?: DeliveryState;
}

export class ExpectedState {
  readonly key: string;
  readonly entryGenerator: EntryGenerator;
  /** The XADD commands by serial number, in send order. */
  adds = new Map<number, AddRecord>();
  deliveries = new Map<string, Delivery>();
  /** The consumers that have an XREADGROUP in flight. */
  readonly readingConsumers = new Set<string>();
  /** Violations detected in replies during the load. */
  readonly violations: Violation[] = [];
  private highestId = ZERO_ID;

  constructor(key: string, entryGenerator: EntryGenerator) {
    this.key = key;
    this.entryGenerator = entryGenerator;
  }

  /** The confirmed IDs, ascending. */
  get knownIds(): string[] {
    return [...this.adds.values()].flatMap(({ id }) => id ?? []).sort((a, b) => (isBefore(a, b) ? -1 : 1));
  }

  createViolation(kind: ViolationKind, id: string, detail: string): Violation {
    return { kind, subject: `${this.key} ${id}`, detail };
  }

  recordAddSent(producer: string): AddRecord {
    const add = { serial: this.entryGenerator.allocateSerial(), producer, afterId: this.highestId };
    this.adds.set(add.serial, add);
    return add;
  }

  recordAddConfirmed(add: AddRecord, id: string): void {
    if (add.id === undefined) {
      add.id = id;
      if (isBefore(this.highestId, id)) this.highestId = id;
    } else if (add.id !== id) this.recordViolation('duplicated', id, `was also returned to a client as ${add.id}`);
  }

  recordAddRejected(add: AddRecord): void {
    add.isRejected = true;
  }

  /** Records an XREADGROUP reply. A delivery confirms an add even before the XADD reply arrives. */
  recordDeliveries(consumer: string, entries: readonly Entry[]): Array<{ delivery: Delivery; add?: AddRecord }> {
    this.readingConsumers.delete(consumer);
    return entries.flatMap(({ id, fields }, index) => {
      if (index > 0 && isBefore(id, entries[index - 1].id))
        this.recordViolation('reordered', id, 'was delivered out of order');
      if (this.deliveries.has(id)) {
        this.recordViolation('duplicated', id, 'was delivered twice as new');
        return [];
      }
      const add = this.adds.get(this.entryGenerator.findVerifiedSerial(fields) ?? 0);
      if (add) this.recordAddConfirmed(add, id);
      else this.recordViolation('altered', id, 'was delivered with fields that no client had added');
      const delivery = { id, confirmed: { consumer, deliveries: 1 } };
      this.deliveries.set(id, delivery);
      return { delivery, add };
    });
  }

  /** Records an XCLAIM by `claimant`, or an XACK if `claimant` is undefined. */
  recordChangeSent(deliveries: readonly Delivery[], claimant?: string): void {
    for (const delivery of deliveries) {
      const count = delivery.confirmed === 'acknowledged' ? 0 : delivery.confirmed.deliveries;
      delivery.inFlight = claimant === undefined ? 'acknowledged' : { consumer: claimant, deliveries: count + 1 };
    }
  }

  /** `count` is the number of entries changed, or undefined if the command was rejected. */
  recordChangeReply(deliveries: readonly Delivery[], count: number | undefined): void {
    for (const delivery of deliveries) {
      if (count !== undefined && delivery.inFlight) delivery.confirmed = delivery.inFlight;
      delivery.inFlight = undefined;
    }
    if (count !== undefined && count !== deliveries.length) {
      const detail = `is the first of ${deliveries.length} deliveries, of which ${count} were pending`;
      this.recordViolation('deliveriesUndone', deliveries[0].id, detail);
    }
  }

  recordRemovalSent(adds: readonly AddRecord[]): void {
    for (const add of adds) add.removal = 'sent';
  }

  /** `count` is the number of entries removed, or undefined if the command was rejected. */
  recordRemovalReply(adds: readonly AddRecord[], count: number | undefined): void {
    for (const add of adds) add.removal = count === undefined ? undefined : 'done';
    if (count !== undefined && count < adds.length) {
      const detail = `is the first of ${adds.length} entries, of which ${count} existed`;
      this.recordViolation('lost', adds[0].id ?? ZERO_ID, detail);
    }
  }

  /** Replaces the expected state with a server state that passed `checkStreamState`. */
  resetToState({ entries, lastDeliveredId = ZERO_ID, pending }: StreamState): void {
    const { adds } = this;
    this.adds = new Map();
    this.deliveries = new Map();
    this.readingConsumers.clear();
    for (const { id, fields } of entries) {
      const serial = this.entryGenerator.parseSerial(fields);
      const { producer, afterId } = adds.get(serial) as AddRecord;
      this.adds.set(serial, { serial, producer, afterId, id });
      if (isBefore(this.highestId, id)) this.highestId = id;
      if (!isBefore(lastDeliveredId, id)) this.deliveries.set(id, { id, confirmed: 'acknowledged' });
    }
    for (const [id, owner] of pending) this.deliveries.set(id, { id, confirmed: owner });
  }

  private recordViolation(kind: ViolationKind, id: string, detail: string): void {
    this.violations.push(this.createViolation(kind, id, detail));
  }
}
