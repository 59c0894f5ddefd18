import { expect, test } from 'vitest';
import { SimulatedClock } from '../../src/tools/simulator/clock.ts';
import { LoopBudget } from '../../src/transport/loop-budget.ts';

test('serves queued listeners in order, as many per iteration as the budget allows', async () => {
  const clock = new SimulatedClock();
  const budget = new LoopBudget(clock);
  const served: string[] = [];
  budget.consumeTime(10);
  for (const [name, costMs] of Object.entries({ a: 0, b: 10, c: 10, d: 0, e: 0 })) {
    budget.enqueueListener({
      onBudget() {
        served.push(name);
        budget.consumeTime(costMs);
      },
    });
  }
  const iterations = [];
  for (let index = 0; index < 3; index++) {
    await clock.step();
    iterations.push(served.splice(0).join(''));
  }
  expect(iterations).toEqual(['ab', 'c', 'de']);
  expect(budget.isExhausted).toBe(false);
});
