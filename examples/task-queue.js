// Workers only read and acknowledge. The daemon redelivers a crashed worker's task, and moves a task that crashes every
// worker to a dead-letter queue.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';

const url = process.argv[2] ?? 'redis://127.0.0.1:6379';
const TASKS = 'example:tasks';
const DEAD_LETTERS = 'example:tasks:dead';
const GROUP = 'workers';

const redis = new Redis(url);
let isRunning = true;
let workersStarted = 0;

function performTask(task, worker) {
  if (task === 'poison') throw new Error('invalid payload');
  if (worker === 'worker-1') throw new Error('power failure');
}

async function runWorker(worker) {
  const connection = new Redis(url);
  while (isRunning) {
    const reply = await connection.xreadgroup('GROUP', GROUP, worker, 'COUNT', 1, 'BLOCK', 100, 'STREAMS', TASKS, '>');
    if (!reply) continue;
    const [[, entries]] = reply;
    const [[id, [, task]]] = entries;
    try {
      performTask(task, worker);
    } catch (error) {
      // Simulate a crash: exit without XACK.
      console.log(`${worker} crashed on ${task}: ${error.message}`);
      break;
    }
    await connection.xack(TASKS, GROUP, id);
    console.log(`${worker} finished ${task}`);
  }
  connection.disconnect();
}

async function superviseWorker() {
  while (isRunning) await runWorker(`worker-${++workersStarted}`);
}

await redis.del(TASKS, DEAD_LETTERS);
await redis.xgroup('CREATE', TASKS, GROUP, '0', 'MKSTREAM');
await redis.call('MR.RETAIN', TASKS, 'ACKED');
await redis.call('MR.POLICY', TASKS, GROUP, 'ACKWAIT', 400, 'MAXDELIVER', 3, 'DEADLETTER', DEAD_LETTERS);
for (const task of ['resize', 'invoice', 'poison', 'email', 'backup']) await redis.xadd(TASKS, '*', 'task', task);

const workers = [superviseWorker(), superviseWorker()];
// With ACKED retention, a task is deleted when it is acknowledged or dead-lettered.
while ((await redis.xlen(TASKS)) > 0) await sleep(50);
isRunning = false;
await Promise.all(workers);

for (const [, fields] of await redis.xrange(DEAD_LETTERS, '-', '+')) console.log(`dead letter: ${fields.join(' ')}`);
console.log(`once the bug is fixed, MR.REDRIVE ${DEAD_LETTERS} redelivers it`);
await redis.quit();
