import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';

test('CLIENT INFO counts watched keys until one of them changes', async () => {
  const simulation = await Simulation.start();
  await simulation.call('WATCH', 'a', 'b', 'b');
  expect(await simulation.call('CLIENT', 'INFO')).toMatch(/flags=N .* watch=2 /);
  await simulation.call('SET', 'a', 1);
  expect(await simulation.call('CLIENT', 'INFO')).toMatch(/flags=d .* watch=0 /);
});
