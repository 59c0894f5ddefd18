// Compares a server's stream state with the expected state, without modifying either.

import { isBefore, ZERO_ID } from '../../../client/stream-id.ts';
import {
  type AddRecord,
  type DeliveryState,
  type ExpectedState,
  GROUP_SUBJECT,
  type StreamState,
} from './expected-state.ts';
import type { Violation, ViolationKind } from './violation.ts';

type Finding = [kind: ViolationKind, id: string, detail: string];

export function checkStreamState(expected: ExpectedState, state: StreamState): Violation[] {
  const groupChecks = state.corruptIds.has(GROUP_SUBJECT) ? [] : [checkDeliveries, checkUnconfirmedDeliveries];
  const findings = [checkEntries, ...groupChecks].flatMap((runCheck) => [...runCheck(expected, state)]);
  return findings.map((finding) => expected.createViolation(...finding));
}

function* checkEntries(expected: ExpectedState, { entries, corruptIds }: StreamState): Generator<Finding> {
  const { adds, entryGenerator } = expected;
  const byId = new Map([...adds.values()].map((add) => [add.id, add]));
  const observed = entries.map(({ id, fields }) => ({ id, fields, serial: entryGenerator.findVerifiedSerial(fields) }));
  const matchedSerials = new Set(
    observed.filter(({ id, serial }) => adds.get(serial ?? 0)?.id === id).map(({ serial }) => serial),
  );
  const seen = new Set<AddRecord>();
  const lastSerials = new Map<string, number>();
  let lastId = ZERO_ID;

  for (const { id, fields, serial } of observed) {
    const add = serial ? adds.get(serial) : (byId.get(id) ?? adds.get(entryGenerator.parseSerial(fields)));
    if (!add) {
      yield serial
        ? ['deletionsUndone', id, 'exists, but was absent at an earlier check']
        : ['invented', id, 'was never sent'];
      continue;
    }
    if (seen.has(add) || (matchedSerials.has(add.serial) && add.id !== id)) {
      yield [serial ? 'duplicated' : 'invented', id, `duplicates entry ${add.id ?? 'in flight'}`];
      continue;
    }
    seen.add(add);
    const isInOrder =
      isBefore(lastId, id) && isBefore(add.afterId, id) && (lastSerials.get(add.producer) ?? 0) < add.serial;
    if (!serial) yield ['altered', id, 'has fields that differ from those sent'];
    else if (add.isRejected) yield ['invented', id, 'exists, but its XADD was rejected'];
    else if (add.id !== undefined && add.id !== id) {
      yield [byId.has(id) ? 'reordered' : 'altered', id, `was added as ${add.id}`];
    } else {
      if (add.removal === 'done') yield ['deletionsUndone', id, 'was deleted or trimmed'];
      else if (!isInOrder) yield ['reordered', id, 'is out of insertion order'];
      lastId = id;
      lastSerials.set(add.producer, add.serial);
    }
  }

  for (const add of adds.values()) {
    if (add.id === undefined || add.removal || seen.has(add) || corruptIds.has(add.id)) continue;
    yield ['lost', add.id, 'was added, but is missing'];
  }
}

function* checkDeliveries(expected: ExpectedState, state: StreamState): Generator<Finding> {
  const { lastDeliveredId = ZERO_ID, pending } = state;
  if (state.lastDeliveredId === undefined && expected.deliveries.size === 0) {
    yield ['deliveriesUndone', GROUP_SUBJECT, 'was created, but is missing'];
  }
  for (const { id, confirmed, inFlight } of expected.deliveries.values()) {
    const actual = isBefore(lastDeliveredId, id)
      ? 'undelivered'
      : formatDeliveryState(pending.get(id) ?? 'acknowledged');
    if (actual === formatDeliveryState(confirmed) || (inFlight && actual === formatDeliveryState(inFlight))) continue;
    const kind = confirmed === 'acknowledged' ? 'acknowledgementsUndone' : 'deliveriesUndone';
    yield [kind, id, `was ${formatDeliveryState(confirmed)}, and is ${actual}`];
  }
}

/** Checks that only an in-flight XREADGROUP advanced the last delivered ID, and that its entries are pending. */
function* checkUnconfirmedDeliveries(expected: ExpectedState, state: StreamState): Generator<Finding> {
  const { entries, corruptIds, lastDeliveredId = ZERO_ID, pending } = state;
  const ids = new Set(entries.map(({ id }) => id));
  for (const id of ids) {
    if (isBefore(lastDeliveredId, id) || expected.deliveries.has(id) || pending.has(id)) continue;
    yield ['deliveriesUndone', id, 'was skipped: the group passed it without a delivery'];
  }
  for (const [id, owner] of pending) {
    if (expected.deliveries.has(id)) continue;
    const couldBeRead = (ids.has(id) || corruptIds.size > 0) && !isBefore(lastDeliveredId, id);
    if (couldBeRead && expected.readingConsumers.has(owner.consumer) && owner.deliveries === 1) continue;
    yield ['deliveriesUndone', id, `is ${formatDeliveryState(owner)}, but no read delivered it`];
  }
}

function formatDeliveryState(deliveryState: DeliveryState): string {
  if (deliveryState === 'acknowledged') return deliveryState;
  return `pending for ${JSON.stringify(deliveryState.consumer)} (delivery ${deliveryState.deliveries})`;
}
