import { expect, test } from 'vitest';
import { Simulation } from '../../src/tools/simulator/simulation.ts';

test('recovery makes the pages of a failed sync durable before serving them', async () => {
  for (let seed = 0; seed < 10; seed++) {
    const simulation = await Simulation.start({ seed });
    await simulation.call('XADD', 's', '1', 'a', 'b');
    // Lets the preallocation finish, so that the sync of the next commit is the one that fails.
    await simulation.clock.advanceTime(50);
    simulation.disk.failNextSync = true;
    let hasReply = false;
    void simulation
      .connect()
      .send('XADD', 's', '2', 'a', 'b')
      .then(() => {
        hasReply = true;
      });
    await simulation.clock.advanceTime(500);
    expect([hasReply, simulation.failures.length]).toEqual([false, 1]);

    simulation.kill();
    await simulation.start();
    expect(await simulation.call('XLEN', 's')).toBe(2);
    simulation.cutPower();
    await simulation.start();
    expect(await simulation.call('XLEN', 's')).toBe(2);
  }
});
