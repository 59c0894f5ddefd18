import { expect, test } from 'vitest';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';

const ONLY_ON_REQUEST = { limits: { segmentBytes: 1_000_000, segmentsPerSnapshot: Infinity } };
const MAX_ID = '18446744073709551615-18446744073709551615';

async function describeKeyspace(simulation: Simulation) {
  const description: unknown[] = [{ ...simulation.storage.store.keyspace.usage, packedBytes: 0, pendingLeaves: 0 }];
  for (const database of [3, 0]) {
    await simulation.call('SELECT', database);
    for (const key of (await simulation.call('KEYS', '*')) as string[]) {
      const name = Buffer.from(key, 'latin1');
      description.push(key, await simulation.call('XINFO', 'STREAM', name, 'FULL', 'COUNT', 0));
      description.push(await simulation.call('PEXPIRETIME', name), await simulation.call('GET', name));
      description.push(await simulation.call('ZRANGE', name, 0, -1, 'WITHSCORES'));
    }
  }
  return description;
}

async function startWithAllStateKinds() {
  const simulation = await Simulation.start(ONLY_ON_REQUEST);
  const binary = Buffer.from([0, 255, 13, 10, 128]);
  const replies = await runInBatches(simulation, [
    ...createRange(1, 700).map((id) => buildXadd('long', id)),
    ['XGROUP', 'CREATE', 'long', 'gone', 0],
    ['XGROUP', 'CREATE', 'long', binary, 0, 'ENTRIESREAD', 0],
    ['XGROUP', 'DESTROY', 'long', 'gone'],
    ['XREADGROUP', 'GROUP', binary, 'ann', 'COUNT', 300, 'STREAMS', 'long', '>'],
    ['XREADGROUP', 'GROUP', binary, 'bob', 'COUNT', 5, 'STREAMS', 'long', '>'],
    ['XCLAIM', 'long', binary, 'bob', 0, 7, 'RETRYCOUNT', '9223372036854775807', 'TIME', 5],
    ['XACK', 'long', binary, 1, 150, 200],
    ['XDEL', 'long', 9, 400],
    ['XTRIM', 'long', 'MINID', 5],
    ['XADD', binary, MAX_ID, 'f', 'v'],
    ['XSETID', binary, MAX_ID, 'ENTRIESADDED', '9223372036854775807'],
    ['PEXPIREAT', binary, '9223372036854775807'],
    ['XNACK', 'long', binary, 'FATAL', 'IDS', 2, 30, 20],
    ['XACK', 'long', binary, 12, 13],
    ['XTRIM', 'long', 'MINID', 14, 'ACKED'],
    ['XTRIM', 'long', 'MINID', 7, 'DELREF'],
    buildXadd('once', 1),
    ['XCFGSET', 'once', 'IDMP-MAXSIZE', 2],
    ...['a', 'b', binary].map((token) => ['XADD', 'once', 'IDMP', binary, token, '*', 'f', 'v']),
    ['SET', 'empty text', ''],
    ['SET', 'text', Buffer.concat(createRange(1, 30_000).map(() => binary)), 'PXAT', 4_000_000_000_000],
    ['ZADD', 'set', '-inf', binary, 0.1, '', 1e300, 'far', ...createRange(1, 600).flatMap((n) => [n % 7, n])],
    ['ZREM', 'set', 5],
    ['RENAME', 'set', 'empty text'],
    ['SET', 'empty too', ''],
    ['SELECT', 3],
    ['XGROUP', 'CREATE', 'empty', 'g', '$', 'MKSTREAM'],
    ['SELECT', 0],
  ]);
  expect(JSON.stringify(replies)).not.toContain('error');
  return simulation;
}

test('a snapshot restores every kind of state without replay', async () => {
  const simulation = await startWithAllStateKinds();
  const before = await describeKeyspace(simulation);
  expect(await simulation.call('SAVE')).toBe('OK');
  simulation.cutPower();
  await simulation.start();
  expect(await describeKeyspace(simulation)).toEqual(before);
  expect(Number(await simulation.getInfoField('log_bytes_since_snapshot'))).toBeLessThan(5000);
});

test.each(['the log', 'a snapshot'])(
  '%s restores the order of released entries and the idempotency records',
  async (source) => {
    const simulation = await startWithAllStateKinds();
    const binary = Buffer.from([0, 255, 13, 10, 128]);
    const before = await describeKeyspace(simulation);
    const addIdempotentEntry = (token) => simulation.call('XADD', 'once', 'IDMP', binary, token, '*', 'f', 'v');
    const ids = [await addIdempotentEntry('b'), await addIdempotentEntry(binary)];
    if (source === 'a snapshot') await simulation.call('SAVE');
    simulation.cutPower();
    await simulation.start();
    expect(await describeKeyspace(simulation)).toEqual(before);
    expect([await addIdempotentEntry('b'), await addIdempotentEntry(binary)]).toEqual(ids);
    await addIdempotentEntry('c');
    expect(await addIdempotentEntry(binary)).toBe(ids[1]);
    expect(await addIdempotentEntry('b')).not.toBe(ids[0]);
    await simulation.call('XNACK', 'long', binary, 'FAIL', 'IDS', 1, 25);
    const [[, claimed]] = await simulation.call(
      'XREADGROUP',
      'GROUP',
      binary,
      'cy',
      'COUNT',
      5,
      'CLAIM',
      0,
      'STREAMS',
      'long',
      '>',
    );
    expect(claimed.map(([id]) => id)).toEqual(['30-0', '20-0', '25-0', '7-0', '8-0']);
  },
);

test('a snapshot is a point-in-time state, although every stream changes while it is written', async () => {
  const simulation = await Simulation.start(ONLY_ON_REQUEST);
  const keys = createRange(1, 60).map((number) => `k${number}`);
  await runInBatches(
    simulation,
    keys.flatMap((key) => [buildXadd(key, 1), buildXadd(key, 2), ['XGROUP', 'CREATE', key, 'g', 0]]),
  );
  const saved = simulation.connect().send('SAVE');
  const client = simulation.connect();
  while (!simulation.storage.store.capture) await simulation.clock.step();
  let concurrentChangeCount = 0;
  for (const [index, key] of keys.toReversed().entries()) {
    const read = ['XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', key, '>'];
    void client.sendPipeline(
      index % 3 === 0 ? [['DEL', key], buildXadd(key, 1)] : [buildXadd(key, 3), read, ['XDEL', key, 1]],
    );
    if (simulation.storage.store.capture) concurrentChangeCount++;
    await simulation.clock.step();
  }
  expect([await simulation.clock.runUntilSettled(saved), concurrentChangeCount > 20]).toEqual(['OK', true]);
  const before = await describeKeyspace(simulation);
  simulation.cutPower();
  await simulation.start();
  expect(await describeKeyspace(simulation)).toEqual(before);
});

test('recovery falls back to the previous snapshot if any byte of the newest is corrupt', async () => {
  const simulation = await startWithAllStateKinds();
  await simulation.call('SAVE');
  await simulation.callCommands([
    ['XTRIM', 'long', 'MAXLEN', 3],
    buildXadd('long', 800),
    ['SAVE'],
    buildXadd('long', 801),
  ]);
  const before = await describeKeyspace(simulation);
  const newest = simulation.listFileNames('.snapshot')[1];
  const { size } = simulation.getFile(newest);
  for (const offset of [...createRange(0, 80).filter((offset) => offset % 4 === 0), size >> 1, size - 1]) {
    simulation.kill();
    simulation.logLines.length = 0;
    simulation.getFile(newest).flipBits(offset, 6);
    await simulation.start();
    simulation.getFile(newest).flipBits(offset, 6);
    expect(simulation.logLines).toMatchObject([{ message: 'skipped a corrupt snapshot', fields: { file: newest } }]);
    expect(simulation.storage.store.find(0, 'long')?.entries.length).toBe(5);
  }
  expect(await describeKeyspace(simulation)).toEqual(before);
});

test('a snapshot truncated at a chunk boundary is rejected', async () => {
  const simulation = await startWithAllStateKinds();
  await simulation.call('SAVE');
  const before = await describeKeyspace(simulation);
  simulation.kill();
  const file = simulation.getFile(simulation.listFileNames('.snapshot')[0]);
  file.resize(64 + 8 + Buffer.from(file.bytes).readUInt32LE(64));
  await simulation.start();
  expect(await describeKeyspace(simulation)).toEqual(before);
});

test('startup fails and names the file if both snapshots are corrupt and the early log is deleted', async () => {
  const simulation = await Simulation.start();
  await runInBatches(
    simulation,
    createRange(1, 1000).map((id) => buildXadd('s', id, 'MAXLEN', 5)),
  );
  await simulation.clock.advanceTime(3000);
  await simulation.stop();
  const names = simulation.listFileNames('.snapshot');
  for (const name of names) simulation.getFile(name).flipBits(70, 3);
  await expect(simulation.start()).rejects.toThrow(`${names[1]} cannot be loaded`);
});

test('automatic snapshots bound replay, and two are retained', async () => {
  const simulation = await Simulation.start();
  simulation.clock.stepMs = 2;
  await runInBatches(
    simulation,
    createRange(1, 3000).map((id) => buildXadd('s', id)),
  );
  expect(simulation.storage.snapshots.bytesSinceNewest).toBeLessThan(
    simulation.storage.log.segments.commitLogBytes / 3,
  );
  await simulation.clock.advanceTime(3000);
  expect(simulation.listFileNames('.snapshot')).toHaveLength(2);
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(createRange(1, 3000)));
});

test('SAVE blocks only its caller, and BGSAVE and BGREWRITEAOF each take a snapshot', async () => {
  const simulation = await startWithAllStateKinds();
  const order: unknown[] = [];
  const replies = [
    ...simulation.connect().sendPipeline([['SAVE'], ['ECHO', 'after']]),
    simulation.connect().send('PING'),
  ];
  await simulation.clock.runUntilSettled(Promise.all(replies.map((reply) => reply.then((value) => order.push(value)))));
  expect(order).toEqual(['PONG', 'OK', 'after']);
  for (const command of ['BGSAVE', 'BGREWRITEAOF']) {
    expect(await simulation.call(command)).toMatch(/^Background .* started$/);
    await simulation.clock.advanceTime(200);
  }
  expect(await simulation.getInfoField('rdb_saves')).toBe('3');
});

test('a long recovery logs its progress', async () => {
  const simulation = await Simulation.start({ limits: { segmentsPerSnapshot: Infinity } });
  await runInBatches(
    simulation,
    createRange(1, 1000).map((id) => buildXadd('s', id)),
  );
  simulation.kill();
  simulation.clock.stepMs = 200;
  await simulation.start();
  const progressLogs = simulation.logLines.filter(({ message }) => message === 'replaying the log');
  expect(new Set(progressLogs.map(({ fields }) => fields.percent)).size).toBeGreaterThan(1);
});
