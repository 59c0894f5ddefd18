import { expect, test } from 'vitest';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { injectIntoFiles, overrideProperty, setProperty, wrapMethod } from './fault-hooks.ts';

const MESSAGE = 'cannot hook renamed: the target has no such member';

test.each([wrapMethod, overrideProperty, setProperty])('$name throws if the member does not exist', (installHook) => {
  expect(() => installHook({ original() {} }, 'renamed', () => {})).toThrow(MESSAGE);
});

test('injectIntoFiles rejects an override of a method that the file does not have', async () => {
  const simulation = new Simulation();
  injectIntoFiles(() => ({ renamed() {} })).beforeFirstStart(simulation);
  await expect(simulation.start()).rejects.toThrow(MESSAGE);
});
