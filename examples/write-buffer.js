// A burst of small writes is stored immediately, and flushed to a slow database in batches. A full buffer applies
// backpressure to the producer, so no write is lost.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';

const url = process.argv[2] ?? 'redis://127.0.0.1:6379';
const KEY = 'example:buffer';
const GROUP = 'database';
const ROW_COUNT = 500;
const BATCH_SIZE = 100;

const producer = new Redis(url);
const consumer = new Redis(url);
const table = new Map();

/** Simulates a batch insert with fixed latency. Rows are keyed by ID, so a redelivered batch is idempotent. */
async function insertRows(entries) {
  await sleep(200);
  for (const [id, fields] of entries) table.set(id, fields);
}

async function writeRow(row) {
  for (;;) {
    try {
      return await producer.xadd(KEY, '*', 'row', row);
    } catch (error) {
      if (!error.message.startsWith('OOM')) throw error;
      console.log(`the buffer is full, so row ${row} waits`);
      await sleep(200);
    }
  }
}

async function produceRows() {
  for (let row = 1; row <= ROW_COUNT; row++) await writeRow(row);
}

async function drainBuffer() {
  while (table.size < ROW_COUNT) {
    const [[, entries]] = await consumer.xreadgroup(
      'GROUP',
      GROUP,
      'main',
      'COUNT',
      BATCH_SIZE,
      'BLOCK',
      0,
      'STREAMS',
      KEY,
      '>',
    );
    await insertRows(entries);
    // Acknowledge after the insert, so that the batch is redelivered if this process crashes first.
    await consumer.xack(KEY, GROUP, ...entries.map(([id]) => id));
    console.log(`inserted a batch of ${entries.length}`);
  }
}

await producer.del(KEY);
await producer.call('MR.RETAIN', KEY, 'ACKED', 'MAXLEN', 2 * BATCH_SIZE, 'WHENFULL', 'REFUSE');
await producer.xgroup('CREATE', KEY, GROUP, '0');
await producer.call('MR.POLICY', KEY, GROUP, 'ACKWAIT', 30_000);

await Promise.all([produceRows(), drainBuffer()]);
console.log(`the database has ${table.size} rows, and the buffer ${await producer.xlen(KEY)}`);
await Promise.all([producer.quit(), consumer.quit()]);
