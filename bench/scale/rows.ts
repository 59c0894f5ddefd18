/** A row contains one metric for both servers, and whether millrace met its target. */

import { GENERATOR_BOUND_SHARE } from '../metrics.ts';
import { formatQuantity, type Unit } from '../report/units.ts';
import type { Pair, Probed } from './scenario.ts';

const PING_LIMIT_MS = 50;

export interface Row {
  readonly measure: string;
  readonly unit: Unit;
  readonly millrace: number | undefined;
  readonly peer: number | undefined;
  readonly target: string | undefined;
  /** Whether millrace met the target. Undefined if there is no target, or if a required value is missing. */
  readonly met: boolean | undefined;
}

export interface Target {
  readonly text: string;
  isMet(own: number, peer: number | undefined): boolean | undefined;
}

export function createBelowTarget(limit: number, unit: Unit): Target {
  return { text: `under ${formatQuantity(limit, unit)}`, isMet: (own) => own < limit };
}

export function createMaxTarget(limit: number, unit: Unit): Target {
  return { text: `at most ${formatQuantity(limit, unit)}`, isMet: (own) => own <= limit };
}

export function createMinTarget(limit: number, unit: Unit): Target {
  return { text: `at least ${formatQuantity(limit, unit)}`, isMet: (own) => own >= limit };
}

export function createPeerTarget(text: string, predicate: (own: number, peer: number) => boolean): Target {
  return { text, isMet: (own, peer) => (peer === undefined ? undefined : predicate(own, peer)) };
}

export function createRow<T>(
  measure: string,
  unit: Unit,
  results: Pair<T>,
  getMetric: (result: T) => number | undefined,
  target?: Target,
): Row {
  const millrace = getMetric(results.own);
  const peer = results.peer === undefined ? undefined : getMetric(results.peer);
  const met = millrace === undefined ? undefined : target?.isMet(millrace, peer);
  return { measure, unit, millrace, peer, target: target?.text, met };
}

/** Creates a row of millrace's metric divided by the peer's. The row has no value without a peer. */
export function createRatioRow<T>(
  measure: string,
  unit: Unit,
  { own, peer }: Pair<T>,
  getMetric: (result: T) => number | undefined,
  target?: Target,
): Row {
  const [dividend, divisor] = [getMetric(own), peer === undefined ? undefined : getMetric(peer)];
  return createValueRow(measure, unit, dividend === undefined || !divisor ? undefined : dividend / divisor, target);
}

/** Creates a row that has no value for the peer. */
export function createValueRow(measure: string, unit: Unit, value: number | undefined, target?: Target): Row {
  return createRow(measure, unit, { own: value }, () => value, target);
}

export function createGeneratorRow(busyShare: number): Row {
  const target = createBelowTarget(GENERATOR_BOUND_SHARE, 'share');
  return createValueRow('highest utilization of the load generator', 'share', busyShare, target);
}

export function createPingRow(results: Pair<Probed<unknown>>): Row {
  return createRow(
    'longest wait of a PING',
    'ms',
    results,
    (each) => each.maxPingMs,
    createBelowTarget(PING_LIMIT_MS, 'ms'),
  );
}
