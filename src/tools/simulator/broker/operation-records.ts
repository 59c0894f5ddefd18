// The operations that clients have executed. The outcome of an operation without a `reply` is unknown.

import { isDeepStrictEqual } from 'node:util';
import type { Reply } from '../../../client/decoder.ts';
import { Violation } from '../durability.ts';
import type { Id } from '../model.ts';
import type { DeadLetter, InfoStats, Policy, Retention } from './view.ts';

/** `stream` is a unique number that is part of the stream's group names, so RENAME does not change it. */
export type Action = { readonly stream: number } & (
  | { readonly kind: 'create' | 'rename'; readonly key: string }
  | { readonly kind: 'delete' | 'trim' }
  | { readonly kind: 'add'; readonly numbers: readonly number[]; readonly canBeRejected: boolean }
  | { readonly kind: 'repeat' | 'release' }
  | { readonly kind: 'schedule' | 'cancel'; readonly dueMs: number }
  | { readonly kind: 'retain' | 'retain dead letters'; readonly retention: Retention }
  | { readonly kind: 'policy'; readonly group: string; readonly policy: Policy }
  | { readonly kind: 'read'; readonly group: string; redelivered?: number }
  | { readonly kind: 'claim'; readonly group: string }
  | { readonly kind: 'delete consumer'; readonly group: string; readonly consumer: string }
  | { readonly kind: 'acknowledge'; readonly group: string; readonly id: Id }
  | { readonly kind: 'discard'; readonly group: string; readonly deadLetter: DeadLetter }
);

export type OperationRecord = Action & { readonly writeNumber: number; reply?: Reply };

export function filterByKind<Kind extends Action['kind']>(
  records: readonly OperationRecord[],
  kind: Kind,
): Array<OperationRecord & { kind: Kind }> {
  return records.filter((record): record is OperationRecord & { kind: Kind } => record.kind === kind);
}

/** `isConfirmed` and `isPossiblyApplied` are for commands that remove one item and return the removed count. */
export const isConfirmed = ({ reply }: OperationRecord): boolean => reply === 1;
export const isPossiblyApplied = ({ reply }: OperationRecord): boolean => reply !== 0;

export function assertThat(condition: unknown, message: string): asserts condition {
  if (!condition) throw new Violation(message);
}

export function assertEqual(label: string, actual: unknown, expected: unknown): void {
  if (!isDeepStrictEqual(actual, expected))
    throw new Violation(`${label} is ${JSON.stringify(actual)}, expected ${JSON.stringify(expected)}`);
}

export function assertInRange(label: string, value: number, min: number, max: number): void {
  assertThat(min <= value && value <= max, `${label} is ${value}, expected ${min} to ${max}`);
}

export function computeDelta(name: string, before: { stats: InfoStats }, after: { stats: InfoStats }): number {
  return Number(after.stats[name]) - Number(before.stats[name] ?? 0);
}
