/** Measures the cost of a group policy: two groups consume one backlog alternately, and one has every option set. */
import { runLoad } from '../load.ts';
import { createRow, type Target } from '../scale/rows.ts';
import { type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { computeMedian } from '../statistics.ts';
import { createConsumers, type GroupShape } from '../traffic/consumers.ts';
import { PAYLOAD_BYTES } from '../traffic/entries.ts';
import { createFiller } from '../traffic/fillers.ts';
import { expectConsumed } from '../workloads/consume.ts';
import { KEY } from '../workloads/setup.ts';

const ENTRIES = 600_000;
const ROUNDS = 9;
const ROUND_SECONDS = 1;
const MIN_SHARE = 0.9;
const POLICY = 'ACKWAIT 30000 BACKOFF 1000,5000 MAXDELIVER 5 DEADLETTER dead MAXPENDING 100000 CONSUMERTTL 60000';
const SHAPES: readonly GroupShape[] = [
  { clients: 8, count: 100 },
  { clients: 50, count: 1 },
];

export const policyCost: Scenario = {
  name: 'policy',
  async run({ factor, runOnMillrace }) {
    const results = await runOnMillrace((session) => measurePolicyCost(session, scaleCount(ENTRIES, factor)));
    return SHAPES.flatMap(({ count }, index) => {
      const { plain } = results.own.rates[index];
      const target: Target = { text: `at least ${MIN_SHARE}x row above`, isMet: (own) => own >= MIN_SHARE * plain };
      return [
        createRow(`group read and acknowledge, ${count}`, 'entries/s', results, (each) => each.rates[index].plain),
        createRow('the same with a policy', 'entries/s', results, (each) => each.rates[index].withPolicy, target),
      ];
    });
  },
};

async function measurePolicyCost(session: ScenarioSession, entries: number) {
  await session.runLoadStep('adding', [createFiller(KEY, entries, PAYLOAD_BYTES)], entries);
  const rates = [];
  for (const shape of SHAPES) {
    session.reportProgress(`reading ${shape.count} at a time`);
    const [plain, withPolicy]: number[][] = [[], []];
    for (let iteration = 0; iteration < 2 * ROUNDS; iteration++) {
      const hasPolicy = iteration % 4 === 1 || iteration % 4 === 2;
      (hasPolicy ? withPolicy : plain).push(await measureRate(session, shape, hasPolicy));
    }
    rates.push({ plain: computeMedian(plain), withPolicy: computeMedian(withPolicy) });
  }
  return { rates };
}

async function measureRate(
  { client, server }: ScenarioSession,
  shape: GroupShape,
  hasPolicy: boolean,
): Promise<number> {
  const group = 'g';
  await client.call('XGROUP', 'CREATE', KEY, group, '0');
  if (hasPolicy) await client.call('MR.POLICY', KEY, group, ...POLICY.split(' '));
  const { ids, integerSum, seconds } = await runLoad(server, createConsumers(KEY, group, shape), ROUND_SECONDS);
  await expectConsumed(client, group, shape, { delivered: ids, acknowledged: integerSum });
  await client.call('XGROUP', 'DESTROY', KEY, group);
  return integerSum / seconds;
}
