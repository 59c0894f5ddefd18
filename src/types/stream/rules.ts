// The settings of MR.RETAIN and MR.POLICY. Null means no limit. The field and counter names in this file's string
// literals are part of the stored format.
import { createRecordCodec } from '../../base/record-codec.ts';

export interface Retention {
  readonly maxLength: number | null;
  readonly maxBytes: number | null;
  readonly maxAgeMs: number | null;
  readonly removesAcked: boolean;
  readonly rejectsWhenFull: boolean;
}

export interface Policy {
  readonly ackWaitMs: number | null;
  readonly backoffMs: readonly number[];
  /** Null if and only if `deadLetterKey` is null. */
  readonly maxDeliveries: number | null;
  readonly deadLetterKey: string | null;
  readonly maxPending: number | null;
  readonly consumerTtlMs: number | null;
}

export const RETENTION_CODEC = createRecordCodec<Retention>({
  maxLength: 'maxLength',
  maxBytes: 'maxBytes',
  maxAgeMs: 'maxAgeMs',
  removesAcked: 'removesAcked',
  rejectsWhenFull: 'refusesWhenFull',
});

export const POLICY_CODEC = createRecordCodec<Policy>({
  ackWaitMs: 'ackWaitMs',
  backoffMs: 'backoffMs',
  maxDeliveries: 'maxDeliveries',
  deadLetterKey: 'deadLetterKey',
  maxPending: 'maxPending',
  consumerTtlMs: 'consumerTtlMs',
});

/** A policy without limits, whose only effect is that `>` redelivers released entries. */
export const MINIMAL_POLICY: Policy = {
  ackWaitMs: null,
  backoffMs: [],
  maxDeliveries: null,
  deadLetterKey: null,
  maxPending: null,
  consumerTtlMs: null,
};

export const STREAM_COUNTERS = ['dropped', 'dropped-unfinished'] as const;
export const GROUP_COUNTERS = ['redelivered', 'dead-lettered', 'redriven', 'missed', 'consumers-removed'] as const;

export type Counter = (typeof STREAM_COUNTERS)[number] | (typeof GROUP_COUNTERS)[number];
export type Counters = Readonly<Partial<Record<Counter, number>>>;

/** Replaces `owner.counters`, because a snapshot in progress may refer to the old object. */
export function incrementCounter(owner: { counters: Counters | undefined }, counter: Counter, amount: number): void {
  if (amount > 0) owner.counters = { ...owner.counters, [counter]: (owner.counters?.[counter] ?? 0) + amount };
}
