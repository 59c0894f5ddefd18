// Generates rules whose limits and timeouts are small enough to trigger within a few simulated seconds.
import type { SeededRandom } from '../../../base/random.ts';
import type { Argument } from '../../../client/encoder.ts';
import { DEAD_LETTER_KEY, type Policy, type Retention } from './view.ts';

export function generateRetention(random: SeededRandom): Retention {
  const retention: Retention = {};
  if (random.isOneIn(3)) retention.maxlen = random.pickOne([3, 6, 12]);
  if (random.isOneIn(4)) retention.maxbytes = random.pickOne([2000, 4000]);
  if ((retention.maxlen || retention.maxbytes) && random.isOneIn(3)) retention.whenfull = 'refuse';
  if (random.isOneIn(3)) retention.maxage = random.pickOne([30, 400, 3000, 600_000]);
  if (random.isOneIn(3)) retention.acked = 1;
  return retention;
}

/** The generated retention rule can reject new dead letters, but never drops stored entries. */
export function generateDeadLetterRetention(random: SeededRandom): Retention {
  return random.isOneIn(2) ? {} : { maxlen: random.pickOne([1, 4]), whenfull: 'refuse' };
}

export function generatePolicy(random: SeededRandom): Policy {
  const policy: Policy = {};
  if (random.isOneIn(10)) return policy;
  if (!random.isOneIn(4)) policy.ackwait = random.pickOne([2, 20, 300]);
  if (random.isOneIn(3)) policy.backoff = random.pickOne(['5', '1,40', '30,3,500']);
  if (!random.isOneIn(5))
    Object.assign(policy, { maxdeliver: random.pickOne([1, 1, 2, 3]), deadletter: DEAD_LETTER_KEY });
  if (random.isOneIn(4)) policy.maxpending = random.pickOne([2, 5]);
  if (random.isOneIn(4)) policy.consumerttl = random.pickOne([10, 500]);
  return policy;
}

export function toRuleArgs(rule: Retention | Policy): Argument[] {
  return Object.entries(rule).flatMap(([name, value]) => (name === 'acked' ? [name] : [name, value]));
}
