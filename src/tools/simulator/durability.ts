// The durability guarantee, as a check on the recovered state.
//
//   outage                        minimum recovered state
//   clean stop                    every executed command
//   kill or failed sync           every state that a reply reflected
//   power failure, `always`       every state that a reply reflected
//   power failure, `everysec`     every state that a reply reflected more than a second earlier
//   power failure, `no`           every write before a successful WAITAOF or SAVE
//   machine loss                  every write before an MR.WAITARCHIVE that returned 1, and every state of a standby
//
// In every case, the recovered state must equal one state in the daemon's history.

import { getVisibleState, isExpired, isSameState, type State } from './model.ts';
import type { Simulation } from './simulation.ts';
import type { Workload } from './workload.ts';

/** The loss window of `everysec` is the sync interval plus one log tick, plus `EVERYSEC_SYNC_STEPS` clock steps. */
const EVERYSEC_WINDOW_MS = 1100;
const EVERYSEC_SYNC_STEPS = 20;

export class Violation extends Error {}

/** The failures between the daemon's exit and its next verified start. */
export class Outage {
  isCleanStop = false;
  hasLostPower = false;
  hasLostMachine = false;
  beganAtMs = 0;
}

/** Throws a Violation unless `actual` equals one of `states` at or after `minIndex`. Returns the recovered history. */
export function assertDurability(actual: State, states: State[], minIndex: number, nowMs: number): State[] {
  const matchesActual = (state: State): boolean => isSameState(getVisibleState(state, nowMs), actual);
  const recovered = states.findLastIndex(matchesActual);
  if (recovered < minIndex) {
    const problem =
      recovered < 0
        ? 'the recovered state is not in the history'
        : `state ${minIndex} was durable, but state ${recovered} was recovered`;
    throw new Violation(`${problem}. ${formatDifference(actual, getVisibleState(states[minIndex], nowMs))}`);
  }
  // If several states match `actual`, they differ only in idempotency records, which are then discarded.
  const isUnambiguous = states
    .slice(minIndex)
    .every((state) => isSameState(state, states[recovered]) || !matchesActual(state));
  const liveKeys = [...(isUnambiguous ? states[recovered] : actual)].filter(
    ([, json]) => !isExpired(JSON.parse(json), nowMs),
  );
  return [...states.slice(0, recovered + 1), new Map(liveKeys)];
}

/** Returns the index of the oldest state that may be recovered after `outage`. */
export function getMinDurableState({ clients, lastState }: Workload, outage: Outage, daemon: Simulation): number {
  const { observedStates, syncedState, archivedState } = clients;
  const { policy, clock } = daemon;
  if (outage.hasLostMachine) return archivedState;
  if (outage.isCleanStop) return lastState;
  const lossMs = { always: 0, everysec: EVERYSEC_WINDOW_MS + EVERYSEC_SYNC_STEPS * clock.stepMs, no: Infinity }[policy];
  const durable = observedStates.filter(({ atMs }) => !outage.hasLostPower || atMs <= outage.beganAtMs - lossMs);
  return Math.max(syncedState, archivedState, ...durable.map(({ state }) => state));
}

export function formatDifference(actual: State, expected: State): string {
  const name = [...actual.keys(), ...expected.keys()].find((key) => actual.get(key) !== expected.get(key)) as string;
  return `Key ${name} is ${actual.get(name) ?? 'absent'}, expected ${expected.get(name) ?? 'absent'}`;
}
