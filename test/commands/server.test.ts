import { describe, expect, test } from 'vitest';
import type { Reply } from '../../src/client/decoder.ts';
import { parseUsage } from '../../src/commands/server/usage-parser.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';

const parseCommands = (...lines: string[]) => lines.map((line) => line.split(' '));

/** Advances the clock by `stepMs` on each read. Returns a getter for the read count. */
function advanceClockOnRead(simulation: Simulation, stepMs: number) {
  const { clock } = simulation;
  const readClock = clock.elapsedMs.bind(clock);
  let readCount = 0;
  clock.elapsedMs = () => readClock() + stepMs * ++readCount;
  return () => readCount;
}

describe('CLIENT', () => {
  test('LIST describes each connection, until it closes', async () => {
    const simulation = await Simulation.start();
    const worker = simulation.connect();
    void worker.sendPipeline(
      parseCommands('CLIENT SETNAME w', 'CLIENT SETINFO LIB-NAME x', 'SELECT 2', 'XREAD BLOCK 0 STREAMS s $'),
    );
    await simulation.clock.runUntilSettled(simulation.connect().send('SUBSCRIBE', 'news'));
    await simulation.clock.advanceTime(3500);
    expect(await simulation.call('CLIENT', 'LIST', 'ID', 1)).toMatch(
      /^id=1 .* name=w age=3 idle=3 flags=b db=2 .* cmd=xread user=default resp=2 lib-name=x lib-ver= .*\n$/,
    );
    expect(await simulation.call('CLIENT', 'LIST', 'TYPE', 'pubsub')).toMatch(/^id=2 .* flags=P db=0 sub=1 .*\n$/);
    worker.connection.close();
    expect(await simulation.call('CLIENT', 'LIST', 'ID', 1)).toBe('');
  });

  test('KILL closes the clients that match every filter, and the caller only with SKIPME no', async () => {
    const simulation = await Simulation.start();
    const [plain, subscriber, caller] = [simulation.connect(), simulation.connect(), simulation.connect()];
    const { clock } = simulation;
    await clock.runUntilSettled(subscriber.send('SUBSCRIBE', 'news'));
    expect(await clock.runUntilSettled(caller.send('CLIENT', 'KILL', 'USER', 'default', 'TYPE', 'normal'))).toBe(1);
    expect([plain.isClosed, subscriber.isClosed]).toEqual([true, false]);
    expect(await clock.runUntilSettled(caller.send('CLIENT', 'KILL', 'SKIPME', 'no'))).toBe(2);
    await simulation.clock.advanceTime(1000);
    expect([subscriber.isClosed, caller.isClosed]).toEqual([true, true]);
  });

  test.each([
    ['XREAD BLOCK 0 STREAMS s $', 'TIMEOUT', null],
    ['XREAD BLOCK 0 STREAMS s $', 'ERROR', { error: 'UNBLOCKED client unblocked via CLIENT UNBLOCK' }],
    ['WAITAOF 1 1 0', 'TIMEOUT', [1, 0]],
  ])('UNBLOCK ends %s with %s, once', async (line, reason, reply) => {
    const simulation = await Simulation.start();
    const replies = Promise.all(simulation.connect().sendPipeline(parseCommands(line, 'PING')));
    await simulation.clock.advanceTime(100);
    expect(await simulation.callCommands(Array(2).fill(['CLIENT', 'UNBLOCK', 1, reason]))).toEqual([1, 0]);
    expect(await simulation.clock.runUntilSettled(replies)).toEqual([reply, 'PONG']);
  });
});

test('the idle timeout exempts clients that are active, blocked or subscribed', async () => {
  const simulation = await Simulation.start({ limits: { idleClientSeconds: 5 } });
  const clients = Array.from({ length: 4 }, () => simulation.connect());
  void clients[2].send('XREAD', 'BLOCK', 0, 'STREAMS', 's', '$');
  void clients[3].send('SUBSCRIBE', 'news');
  await simulation.clock.advanceTime(3000);
  await simulation.clock.runUntilSettled(clients[1].send('PING'));
  await simulation.clock.advanceTime(3000);
  for (const { connection } of clients) connection.closeIfStalled();
  expect(clients.map(({ isClosed }) => isClosed)).toEqual([true, false, false, false]);
});

test.each(['always', 'everysec', 'no'] as const)(
  'a write acknowledged by WAITAOF survives a power loss under %s',
  async (policy) => {
    for (let seed = 1; seed <= 5; seed++) {
      const simulation = await Simulation.start({ seed, policy });
      const replies = await simulation.callCommands(
        parseCommands('XADD s 1-0 f v', 'MULTI', 'WAITAOF 1 0 0', 'EXEC', 'WAITAOF 1 0 0'),
      );
      expect(replies.slice(-2)).toEqual([[[Number(policy === 'always'), 0]], [1, 0]]);
      simulation.cutPower();
      await simulation.start();
      expect(await simulation.call('XLEN', 's')).toBe(1);
    }
  },
);

describe('SLOWLOG', () => {
  const listSlowCommands = async (simulation: Simulation) =>
    ((await simulation.call('SLOWLOG', 'GET', -1)) as Reply[][]).map((entry) => entry[3] as string[]);

  test('keeps the newest commands, truncates arguments, and records queued commands instead of EXEC', async () => {
    const simulation = await Simulation.start({ limits: { slowCommandMicroseconds: 0, slowLogEntries: 3 } });
    await simulation.callCommands(
      parseCommands('PING', 'MULTI', `ECHO ${'x'.repeat(130)}`, `DEL${' k'.repeat(40)}`, 'EXEC'),
    );
    expect(await listSlowCommands(simulation)).toEqual([
      ['DEL', ...Array(30).fill('k'), '... (10 more arguments)'],
      ['ECHO', `${'x'.repeat(128)}... (2 more bytes)`],
      ['MULTI'],
    ]);
  });

  test('redacts passwords, also in failed commands', async () => {
    const simulation = await Simulation.start({ limits: { slowCommandMicroseconds: 0 } });
    const lines = ['AUTH hunter2', 'AUTH a hunter2 b', 'HELLO 2 AUTH a hunter2', 'HELLO AUTH hunter2'];
    await simulation.callCommands(parseCommands(...lines, 'CONFIG SET REQUIREPASS hunter2 nothing 1'));
    const entries = await listSlowCommands(simulation);
    expect(entries).toHaveLength(5);
    expect(entries.flat()).not.toContain('hunter2');
  });

  test('records only commands above the threshold', async () => {
    const simulation = await Simulation.start();
    await simulation.call('ECHO', 'quick');
    advanceClockOnRead(simulation, 20);
    await simulation.call('ECHO', 'slow');
    expect(await listSlowCommands(simulation)).toEqual([['ECHO', 'slow']]);
  });
});

describe('INFO', () => {
  test('attributes repeated calls of a fast command to it with few clock reads', async () => {
    const simulation = await Simulation.start();
    const getReadCount = advanceClockOnRead(simulation, 0.01);
    await simulation.callCommands([...Array(50).fill(['PING']), ['TIME']]);
    expect(getReadCount()).toBeLessThan(10);
    const stats = await simulation.call('INFO', 'commandstats');
    expect(stats).toContain('cmdstat_ping:calls=50,usec=20,usec_per_call=0.40,rejected_calls=0,failed_calls=0\r\n');
    expect(stats).toContain('cmdstat_time:calls=1,usec=10,');
  });

  test('counts bytes, and the keys that reads hit and miss', async () => {
    const simulation = await Simulation.start();
    await simulation.call('PING');
    expect(await simulation.call('INFO')).toContain('total_net_input_bytes:28\r\ntotal_net_output_bytes:7\r\n');
    await simulation.callCommands(parseCommands('XADD s * f v', 'XLEN s', 'XREAD STREAMS s t u 0 0 0'));
    expect(await simulation.call('INFO')).toContain('keyspace_hits:2\r\nkeyspace_misses:2\r\n');
  });
});

describe('command usage', () => {
  test('is parsed into repeated, optional and alternative arguments', () => {
    expect(parseUsage('<key> [A|B <n> | C] <f> <v> [<f> <v> ...]')).toMatchObject([
      { type: 'key' },
      {
        type: 'oneof',
        isOptional: true,
        children: [{ type: 'block', children: [{ type: 'oneof' }, { type: 'string' }] }, { type: 'pure-token' }],
      },
      { type: 'block', isMultiple: true, isOptional: false, children: [{ name: 'f' }, { name: 'v' }] },
    ]);
  });

  test('and summary exist for every command with a handler', async () => {
    const simulation = await Simulation.start();
    const infos = (await simulation.call('COMMAND')) as Reply[][];
    const runnable = infos.flatMap((info) => ((info[9] as Reply[]).length > 0 ? (info[9] as Reply[][]) : [info]));
    for (const [name, arity] of runnable as [string, number][]) {
      const [, docs] = (await simulation.call('COMMAND', 'DOCS', name)) as [string, Reply[]];
      expect(docs[1], name).not.toBe('');
      expect(docs.includes('arguments') || Math.abs(arity) === name.split('|').length, name).toBe(true);
    }
  });
});
