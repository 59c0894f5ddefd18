import type { Argument } from '../../src/client/encoder.ts';
import type { Simulation } from '../../src/tools/simulator/simulation.ts';

export const createRange = (first: number, last: number) =>
  Array.from({ length: last - first + 1 }, (_, i) => first + i);

/** Returns a value of about 200 bytes that is different for each `id`. */
export const createValue = (id: number) => `${id}.`.padEnd(200, 'x');

export const buildXadd = (key: string, id: number, ...options: Argument[]) => [
  'XADD',
  key,
  ...options,
  id,
  'v',
  createValue(id),
];

export const buildEntries = (ids: number[]) => ids.map((id) => [`${id}-0`, ['v', createValue(id)]]);

/** Runs `commands` in pipelines of 20, and calls `onBatchDone` after each. */
export async function runInBatches(simulation: Simulation, commands: Argument[][], onBatchDone = () => {}) {
  const replies = [];
  for (let start = 0; start < commands.length; start += 20) {
    replies.push(...(await simulation.callCommands(commands.slice(start, start + 20))));
    onBatchDone();
  }
  return replies;
}
