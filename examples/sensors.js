// Sensors publish readings, and each subscriber gets all of them, at its own pace.
import { setTimeout as sleep } from 'node:timers/promises';
import { createClient } from 'redis';

const url = process.argv[2] ?? 'redis://127.0.0.1:6379';
const KEY = 'example:readings';
const SENSORS = { boiler: [71, 78, 93, 80], cellar: [11, 11, 12, 12], roof: [19, 21, 24, 22] };
const READING_COUNT = Object.values(SENSORS).flat().length;

const redis = await createClient({ url }).connect();

async function publishReadings(sensor, temperatures) {
  for (const celsius of temperatures) {
    await redis.xAdd(KEY, '*', { sensor, celsius: String(celsius) });
    await sleep(50);
  }
}

async function consumeReadings(group, onReading) {
  // A blocking read occupies its connection, so each subscriber has its own connection.
  const reader = await redis.duplicate().connect();
  let count = 0;
  while (count < READING_COUNT) {
    const [{ messages }] = await reader.xReadGroup(group, 'main', { key: KEY, id: '>' }, { BLOCK: 0 });
    for (const { id, message } of messages) {
      onReading(message.sensor, Number(message.celsius));
      await reader.xAck(KEY, group, id);
      count++;
    }
  }
  console.log(`${group} got ${count} readings`);
  await reader.close();
}

await redis.del(KEY);
// Retain a reading until every group has acknowledged it, and for at most one day.
await redis.sendCommand(['MR.RETAIN', KEY, 'ACKED', 'MAXAGE', '86400000']);
// One consumer group per subscriber stores its position, even while it is offline.
for (const group of ['display', 'alarm', 'archive']) await redis.xGroupCreate(KEY, group, '0');

await Promise.all([
  consumeReadings('display', (sensor, celsius) => console.log(`${sensor}: ${celsius} °C`)),
  consumeReadings('alarm', (sensor, celsius) => celsius > 90 && console.log(`ALARM: ${sensor} is at ${celsius} °C`)),
  ...Object.entries(SENSORS).map(([sensor, temperatures]) => publishReadings(sensor, temperatures)),
]);
console.log(`the stream keeps ${await redis.xLen(KEY)} readings for the archive, which was offline`);

await consumeReadings('archive', () => {});
console.log(`the stream now holds ${await redis.xLen(KEY)} readings`);
await redis.close();
