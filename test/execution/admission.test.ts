import { describe, expect, test } from 'vitest';
import { KIB, MIB } from '../../src/base/limits.ts';
import { isError, type Reply } from '../../src/client/decoder.ts';
import type { Argument } from '../../src/client/encoder.ts';
import { isReserveFile } from '../../src/disk/reserve.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { createRange } from '../support/entries.ts';

const OOM = { error: expect.stringMatching(/^OOM /) };
const ABORTED = { error: expect.stringMatching(/^EXECABORT .*OOM /) };
const LARGE_SEGMENTS = { segmentBytes: 4 * MIB, workPerSlice: 20_000 };

const getErrorCode = (reply: Reply): Reply => (isError(reply) ? reply.error.split(' ')[0] : reply);

async function runTransaction(simulation: Simulation, commands: Argument[][]): Promise<Reply> {
  return (await simulation.callCommands([['MULTI'], ...commands, ['EXEC']])).at(-1) as Reply;
}

/** Creates stream `s` with `entryCount` entries, and group `g` at ID 0. */
async function createBacklog(simulation: Simulation, entryCount: number): Promise<void> {
  await simulation.call('XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM');
  for (let remaining = entryCount; remaining > 0; remaining -= 500) {
    await simulation.call(
      'MR.ADD',
      's',
      '1-*',
      ...createRange(1, Math.min(500, remaining)).flatMap(() => [1, 'f', 'v']),
    );
  }
}

async function fillDisk(simulation: Simulation): Promise<void> {
  for (const valueBytes of [16 * KIB, 100]) {
    while (!isError(await simulation.call('XADD', 'filler', '*', 'f', 'x'.repeat(valueBytes))));
  }
}

function setMaxMemory({ storage }: Simulation, headroomBytes: number): void {
  storage.limits.maxMemoryBytes = storage.store.keyspace.memoryBytes + headroomBytes;
  storage.capacity.invalidateCredit();
}

async function startWithDisk(capacityBytes: number): Promise<Simulation> {
  const simulation = new Simulation({ limits: LARGE_SEGMENTS });
  simulation.disk.capacityBytes = capacityBytes;
  await simulation.start();
  return simulation;
}

describe('a full disk with a large pending list', () => {
  const ROW_COUNT = 20_000;
  const claimAll = ['XAUTOCLAIM', 's', 'g', 'd', 0, 0, 'COUNT', 100_000, 'JUSTID'];

  async function startAtCapacity(): Promise<Simulation> {
    const simulation = await startWithDisk(4 * MIB);
    await createBacklog(simulation, ROW_COUNT);
    await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>');
    await fillDisk(simulation);
    return simulation;
  }

  test('rejects a whole transaction of large claims, and runs a small one', async () => {
    const simulation = await startAtCapacity();
    const acknowledge = ['XACK', 's', 'g', '1-0'];
    expect(await runTransaction(simulation, [acknowledge, ...createRange(1, 10).map(() => claimAll)])).toEqual(ABORTED);
    expect(await simulation.call('XPENDING', 's', 'g')).toMatchObject([ROW_COUNT, '1-0', '1-19999', [['c', '20000']]]);
    const claimOne = ['XAUTOCLAIM', 's', 'g', 'd', 0, 0, 'COUNT', 1, 'JUSTID'];
    expect(await runTransaction(simulation, [acknowledge, claimOne])).toEqual([1, ['1-2', ['1-1'], []]]);
    expect(simulation.failures).toEqual([]);
  });

  test.each([
    ['XAUTOCLAIM', claimAll, (reply) => reply[1]],
    ['a history read', ['XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', 0], (reply) => reply[0][1].map(([id]) => id)],
    [
      'a read with CLAIM',
      ['XREADGROUP', 'GROUP', 'g', 'd', 'CLAIM', 0, 'STREAMS', 's', '>'],
      (reply) => reply[0][1].map(([id]) => id),
    ],
  ])('is drained by %s, which returns as many entries as fit', async (_name, command, getIds) => {
    const simulation = await startAtCapacity();
    let callCount = 0;
    for (let remaining = ROW_COUNT; remaining > 0; callCount++) {
      const ids = getIds(await simulation.call(...command));
      expect(await simulation.call('XACK', 's', 'g', ...ids)).toBe(ids.length);
      expect(ids).not.toEqual([]);
      remaining -= ids.length;
    }
    expect(callCount).toBeGreaterThan(1);
    expect(simulation.failures).toEqual([]);
  });

  test('admits an ACKED trim whose worst-case run count would not fit', async () => {
    const simulation = await startAtCapacity();
    await simulation.call('XACK', 's', 'g', '1-5', '1-7');
    expect(await simulation.call('XTRIM', 's', 'MAXLEN', 0, 'ACKED')).toBe(2);
  });
});

describe('maxmemory', () => {
  test.each([
    ['$', undefined, true],
    ['$', '$', true],
    ['$', 0, false],
    [0, undefined, false],
  ])('a transaction reads new groups at %s after SETID %s (admitted: %s)', async (createId, setId, isAdmitted) => {
    const simulation = await Simulation.start();
    await createBacklog(simulation, 5000);
    setMaxMemory(simulation, MIB);
    const commands = createRange(1, 50).flatMap((index) => [
      ['XGROUP', 'CREATE', 's', `g${index}`, createId],
      ...(setId === undefined ? [] : [['XGROUP', 'SETID', 's', `g${index}`, setId]]),
      ['XREADGROUP', 'GROUP', `g${index}`, 'c', 'STREAMS', 's', '>'],
    ]);
    const expectedReplies = commands.map(([name]) => (name === 'XGROUP' ? 'OK' : null));
    expect(await runTransaction(simulation, commands)).toEqual(isAdmitted ? expectedReplies : ABORTED);
  });

  test.each([
    ['groups', (index) => ['XGROUP', 'CREATE', `s${index}`, 'g', 0, 'MKSTREAM']],
    ['streams', (index) => ['XADD', `s${index}`, '*', 'f', 'v']],
    ['strings', (index) => ['SET', `k${index}`, 'v']],
    ['members', (index) => ['ZADD', 'z', 1, index]],
    ['idempotency records', (index) => ['XADD', 's', 'IDMP', `p${index}`, 'm', '*', 'f', 'v']],
  ])('rejects a transaction whose %s would exceed the limit, and runs one that fits', async (_name, createCommand) => {
    const simulation = await Simulation.start({ limits: { maxMemoryBytes: 300_000 } });
    expect(await runTransaction(simulation, createRange(1, 2000).map(createCommand))).toEqual(ABORTED);
    expect(await simulation.call('DBSIZE')).toBe(0);
    const replies = (await runTransaction(simulation, createRange(1, 100).map(createCommand))) as Reply[];
    expect([replies.length, replies.filter(isError)]).toEqual([100, []]);
  });

  test('rejects a single command that would exceed the limit', async () => {
    const simulation = await Simulation.start({ limits: { maxMemoryBytes: 300_000 } });
    const replies = await simulation.callCommands([
      ['ZADD', 'z', ...createRange(1, 2000).flatMap((member) => [1, member])],
      ['SET', 'k', 'v'.repeat(400_000)],
      ['DBSIZE'],
    ]);
    expect(replies).toEqual([OOM, OOM, 0]);
  });

  test('does not charge the timers of pending entries again for a repeated MR.POLICY', async () => {
    const simulation = await Simulation.start({ limits: LARGE_SEGMENTS });
    await createBacklog(simulation, 2000);
    await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>');
    const setPolicy = ['MR.POLICY', 's', 'g', 'ACKWAIT', 60_000];
    // MR.POLICY may exceed maxmemory by `allowanceBytes`. The 2000 redelivery timers need 200,000 bytes.
    const allowanceBytes = 9 * MIB;
    setMaxMemory(simulation, 50_000 - allowanceBytes);
    expect(await simulation.call(...setPolicy)).toEqual(OOM);
    setMaxMemory(simulation, 300_000 - allowanceBytes);
    expect(await runTransaction(simulation, Array(10).fill(setPolicy))).toEqual(Array(10).fill('OK'));
    setMaxMemory(simulation, 50_000 - allowanceBytes);
    expect(await runTransaction(simulation, [['MR.RETAIN', 's', 'MAXLEN', 5000], setPolicy])).toEqual(['OK', 'OK']);
  });

  test('counts a key that is created again after a DEL of very many keys', async () => {
    const simulation = await Simulation.start({ limits: LARGE_SEGMENTS });
    await simulation.call('SET', 'lock', 'v');
    setMaxMemory(simulation, -1);
    const removal = ['DEL', ...createRange(1, 11_000), 'lock'];
    expect(await runTransaction(simulation, [removal, ['SET', 'lock', 'longer', 'NX']])).toEqual(ABORTED);
    expect(await simulation.call(...removal)).toBe(1);
  });

  test('admits consumer transactions near the limit', async () => {
    const simulation = await Simulation.start();
    await createBacklog(simulation, 300);
    setMaxMemory(simulation, 20_000);
    const commands = createRange(0, 299).flatMap((sequence) => [
      ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 1, 'STREAMS', 's', '>'],
      ['XACK', 's', 'g', `1-${sequence}`],
      ['XADD', 'results', '*', 'f', 'v'],
    ]);
    const claim = ['XAUTOCLAIM', 's', 'g', 'd', 0, 0, 'COUNT', 100_000_000];
    for (const part of [commands.slice(0, 450), commands.slice(450)]) {
      expect(((await runTransaction(simulation, [...part, claim])) as Reply[]).filter(isError)).toEqual([]);
    }
    expect(await simulation.call('XLEN', 'results')).toBe(300);
  });

  describe('with a long consumer name and many streams', () => {
    const keys = createRange(1, 200).map((index) => `s${index}`);
    const consumer = 'c'.repeat(60_000);
    const read = (...options: Argument[]): Argument[] => [
      ...['XREADGROUP', 'GROUP', 'g', consumer, ...options],
      ...['STREAMS', ...keys, ...keys.map(() => '>')],
    ];

    async function startWithGroups(): Promise<Simulation> {
      const simulation = await Simulation.start({ limits: LARGE_SEGMENTS });
      await simulation.callCommands(keys.map((key) => ['XGROUP', 'CREATE', key, 'g', 0, 'MKSTREAM']));
      return simulation;
    }

    test('rejects the read before it creates any consumer', async () => {
      const simulation = await startWithGroups();
      setMaxMemory(simulation, MIB);
      expect(await simulation.callCommands([read(), ['XINFO', 'CONSUMERS', 's1', 'g']])).toEqual([OOM, []]);
    });

    test('rejects a blocked read that would recreate the consumers when unblocked', async () => {
      const simulation = await startWithGroups();
      const [blocked] = simulation.connect().sendPipeline([read('BLOCK', 0)]);
      await simulation.clock.advanceTime(100);
      await simulation.callCommands(keys.map((key) => ['XGROUP', 'DELCONSUMER', key, 'g', consumer]));
      setMaxMemory(simulation, MIB);
      await simulation.call('XADD', 's1', '*', 'f', 'v');
      expect(await simulation.clock.runUntilSettled(blocked)).toEqual(OOM);
    });
  });

  test('lets a new consumer drain a store that is far above the limit', async () => {
    const simulation = await Simulation.start({ limits: LARGE_SEGMENTS });
    await createBacklog(simulation, 2);
    await simulation.call('SET', 'padding', 'x'.repeat(12 * MIB));
    setMaxMemory(simulation, -12 * MIB);
    const replies = await simulation.callCommands([
      ['XADD', 's', '*', 'f', 'v'],
      ['XREADGROUP', 'GROUP', 'g', 'new', 'COUNT', 1, 'STREAMS', 's', '>'],
      ['XACKDEL', 's', 'g', 'IDS', 1, '1-0'],
      ['XTRIM', 's', 'MAXLEN', 0],
      ['DEL', 'padding'],
    ]);
    expect(replies).toEqual([OOM, [['s', [['1-0', ['f', 'v']]]]], [1], 1, 1]);
  });
});

test('a transaction that could exceed the maximum batch size is rejected regardless of disk space', async () => {
  const simulation = await Simulation.start({ limits: { ...LARGE_SEGMENTS, clientBufferBytes: MIB, entryBytes: MIB } });
  await createBacklog(simulation, 1000);
  await simulation.call('XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>');
  const claims = createRange(1, 1000).map(() => ['XAUTOCLAIM', 's', 'g', 'd', 0, 0, 'COUNT', 1000, 'JUSTID']);
  expect(await runTransaction(simulation, claims)).toEqual({ error: expect.stringContaining('bytes at once') });
});

describe.for([
  ['disk', fillDisk],
  ['memory', async (simulation: Simulation) => setMaxMemory(simulation, -1)],
] as const)('with the %s full, a write that would change nothing', ([, exhaustCapacity]) => {
  const longName = 'n'.repeat(2000);
  const cases: Array<[command: Argument[], expected: Reply]> = [
    [['XGROUP', 'CREATE', 's', longName, '$', 'MKSTREAM'], 'BUSYGROUP'],
    [['XGROUP', 'CREATE', 'missing', longName, '$'], 'ERR'],
    [['XGROUP', 'CREATECONSUMER', 's', longName, longName], 0],
    [['XGROUP', 'CREATECONSUMER', 's', 'missing', longName], 'NOGROUP'],
    [['XADD', 's', 'IDMP', 'p', 'm', '*', 'f', longName], '9000000000000-1'],
    [['XADD', 's', '1-1', 'f', longName], 'ERR'],
    [['XADD', 'missing', 'NOMKSTREAM', '*', 'f', longName], null],
    [['XADD', 'lock', '*', 'f', longName], 'WRONGTYPE'],
    [['SET', 'lock', longName, 'NX'], null],
    [['SET', 'missing', longName, 'XX'], null],
    [['ZADD', 'z', 'NX', 2, longName], 0],
    [['ZADD', 'z', 1, longName], 0],
  ];
  const commands = cases.map(([command]) => command);
  const expected = cases.map(([, reply]) => reply);

  async function startAtCapacity(): Promise<Simulation> {
    const simulation = await startWithDisk(MIB);
    await simulation.callCommands([
      ['XADD', 's', '9000000000000-0', 'f', 'v'],
      ['XADD', 's', 'IDMP', 'p', 'm', '*', 'f', longName],
      ['XGROUP', 'CREATE', 's', longName, 0],
      ['XGROUP', 'CREATECONSUMER', 's', longName, longName],
      ['SET', 'lock', 'v'],
      ['ZADD', 'z', 1, longName],
    ]);
    await exhaustCapacity(simulation);
    return simulation;
  }

  test('returns its normal reply, alone and in a transaction', async () => {
    const simulation = await startAtCapacity();
    const { writer } = simulation.storage.log;
    const { acceptedBytes } = writer;
    expect(await simulation.call('XADD', 's', '*', 'f', longName)).toEqual(OOM);
    expect((await simulation.callCommands(commands)).map(getErrorCode)).toEqual(expected);
    expect(((await runTransaction(simulation, commands)) as Reply[]).map(getErrorCode)).toEqual(expected);
    expect(writer.acceptedBytes).toBe(acceptedBytes);
  });

  test('is rejected if an earlier command of its transaction can make it add data', async () => {
    const simulation = await startAtCapacity();
    const acquire = ['SET', 'lock', longName.repeat(5), 'NX'];
    expect(await runTransaction(simulation, [['DEL', 'lock'], acquire])).toEqual(ABORTED);
    expect(await runTransaction(simulation, [['SELECT', 1], acquire])).toEqual(ABORTED);
    expect(await simulation.call('GET', 'lock')).toBe('v');
  });
});

test.each([
  ['ASCII', 'v', 0.25],
  ['non-ASCII', '\xe9', 0.12],
])('%s strings fill their share of a quota, and snapshots stay within the quota', async (_name, character, share) => {
  const quotaBytes = 4 * MIB;
  const simulation = await Simulation.start({ limits: { ...LARGE_SEGMENTS, maxDiskBytes: quotaBytes } });
  const value = Buffer.from(character.repeat(16 * KIB), 'latin1');
  let keyCount = 0;
  while ((await simulation.call('SET', `k${keyCount}`, value)) === 'OK') keyCount++;
  expect(keyCount * value.length).toBeGreaterThan(share * quotaBytes);
  expect(await simulation.callCommands([['SAVE'], ['SAVE']])).toEqual(['OK', 'OK']);
  const { size } = simulation.getFile(simulation.listFileNames('.snapshot').at(-1) as string);
  expect(size).toBeLessThanOrEqual(simulation.storage.store.keyspace.usage.snapshotBytes);
  expect(simulation.storage.disk.usedBytes + size).toBeLessThanOrEqual(quotaBytes);
  simulation.cutPower();
  await simulation.start();
  expect(await simulation.call('DBSIZE')).toBe(keyCount);
});

test('expiry is deferred while the disk is full, and expired keys are not served', async () => {
  const simulation = await startWithDisk(4 * MIB);
  const keys = createRange(1, 5000).map((index) => `k${index}`);
  await simulation.callCommands(keys.map((key) => ['SET', key, 'v', 'PX', 20_000]));
  await simulation.clock.advanceTime(2000);
  simulation.kill();
  const { disk } = simulation;
  for (const name of [...disk.files.keys()].filter(isReserveFile)) disk.files.delete(name);
  disk.capacityBytes = disk.usedBytes + 16 * KIB;
  await simulation.start();
  await simulation.clock.advanceTime(35_000);
  expect(simulation.failures).toEqual([]);
  expect(await simulation.call('EXISTS', ...keys)).toBe(0);
  disk.capacityBytes = 4 * MIB;
  await simulation.clock.advanceTime(5000);
  expect([await simulation.call('DBSIZE'), simulation.failures]).toEqual([0, []]);
});
