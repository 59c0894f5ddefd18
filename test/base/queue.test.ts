import { strictEqual } from 'node:assert';
import * as fc from 'fast-check';
import { test } from 'vitest';
import { Queue } from '../../src/base/queue.ts';

test('items are removed in FIFO order, through bursts that compact and empty the queue', async () => {
  const burst = fc.oneof(fc.nat(3), fc.nat(4000));
  const property = fc.property(fc.array(fc.tuple(burst, burst)), (bursts) => {
    const queue = new Queue<number>();
    let pushed = 0;
    let dropped = 0;
    for (const [pushes, drops] of bursts) {
      for (let i = 0; i < pushes; i++) queue.push(pushed++);
      for (let i = 0; i < drops && dropped < pushed; i++) {
        strictEqual(queue.first, dropped++);
        queue.removeFirst();
      }
      strictEqual(queue.first, dropped < pushed ? dropped : undefined);
    }
  });
  await fc.assert(property, { seed: 1 });
});
