import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange } from '../support/entries.ts';

/** Starts a daemon in which each preallocation write increments `zeros.writeCount` and awaits `zeros.delay`. */
async function startWithDelayedZeros() {
  const simulation = new Simulation({ limits: { segmentBytes: 1024 * 1024 } });
  const zeros = { delay: undefined, writeCount: 0 };
  const open = simulation.disk.open.bind(simulation.disk);
  simulation.disk.open = async (name, mode) => {
    const file = await open(name, mode);
    const write = async (bytes: Uint8Array, offset: number) => {
      if (name.endsWith('.log') && bytes.every((byte) => byte === 0)) {
        zeros.writeCount++;
        await zeros.delay;
      }
      return file.write(bytes, offset);
    };
    return { ...file, write };
  };
  await simulation.start();
  await simulation.call(...buildXadd('s', 1));
  await simulation.clock.advanceTime(50);
  return { simulation, zeros };
}

test('commits continue during a preallocation, and wait only when they reach its zeros', async () => {
  const { simulation, zeros } = await startWithDelayedZeros();
  const { promise, resolve } = Promise.withResolvers();
  zeros.delay = promise;
  const client = simulation.connect();
  let [lastId, concurrentCount, isAnswered] = [1, 0, true];
  while (isAnswered) {
    isAnswered = false;
    if (zeros.writeCount > 1) concurrentCount++;
    void client.send(...buildXadd('s', ++lastId)).then(() => (isAnswered = true));
    await simulation.clock.advanceTime(50);
  }
  expect(concurrentCount).toBeGreaterThan(20);
  resolve();
  await simulation.clock.stepUntil(() => isAnswered);
  simulation.cutPower();
  zeros.delay = undefined;
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, lastId)));
});

test.each([
  ['ENOSPC', 0],
  ['EIO', 1],
])('after a preallocation fails with %s, the log has %i failures', async (code, failureCount) => {
  const { simulation, zeros } = await startWithDelayedZeros();
  zeros.delay = Promise.reject(Object.assign(new Error(code), { code }));
  zeros.delay.catch(() => undefined);
  const client = simulation.connect();
  for (const id of createRange(2, 200)) {
    void client.send(...buildXadd('s', id));
    await simulation.clock.advanceTime(20);
  }
  expect([zeros.writeCount > 1, simulation.failures.length]).toEqual([true, failureCount]);
});

test('a preallocation that gets no file descriptor is skipped', async () => {
  const { simulation } = await startWithDelayedZeros();
  let failureCount = 0;
  simulation.disk.onCall = (call) => {
    if (!call.endsWith('.log to write-through')) return;
    failureCount++;
    throw Object.assign(new Error('EMFILE'), { code: 'EMFILE' });
  };
  for (const id of createRange(2, 200)) await simulation.call(...buildXadd('s', id));
  expect([failureCount > 0, simulation.failures]).toEqual([true, []]);
  simulation.disk.onCall = () => undefined;
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, 200)));
});
