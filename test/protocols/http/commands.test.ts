import { Redis } from '@upstash/redis';
import { expect, test } from 'vitest';
import { startHttp, startHttpServer } from '../../support/http.ts';

test.each([undefined, false, 'base64'])(
  "Upstash's client works, with responseEncoding %s",
  async (responseEncoding) => {
    const { http } = await startHttp('--requirepass', 'pw');
    const redis = new Redis({ url: http.url, token: 'pw', responseEncoding, enableTelemetry: false });
    expect(await Promise.all([redis.set('k', 'OK'), redis.get('k'), redis.get('none')])).toEqual(['OK', 'OK', null]);
    expect(await redis.xadd('s', '1-1', { text: 'é😀', nested: { a: [1] } })).toBe('1-1');
    expect(await redis.xrange('s', '-', '+')).toEqual({ '1-1': { text: 'é😀', nested: { a: [1] } } });
    await redis.xgroup('s', { type: 'CREATE', group: 'g', id: '0' });
    expect(JSON.stringify(await redis.xreadgroup('g', 'c', 's', '>'))).toContain('é😀');
    expect(await redis.multi().xack('s', 'g', '1-1').incr('n').set('k', 1).exec()).toEqual([1, 1, 'OK']);
    await expect(redis.pipeline().xlen('s').xlen('k').exec()).rejects.toThrow('Command 2 [ XLEN ] failed: WRONGTYPE');
    await expect(new Redis({ url: http.url, token: 'wrong' }).get('k')).rejects.toThrow('WRONGPASS');
  },
);

test('a transaction with a command that cannot be queued runs nothing', async () => {
  const { http } = await startHttpServer();
  for (const bad of [['XLEN'], ['EXEC'], ['subscribe', 'c'], ['HELLO', 3], [], 'PING']) {
    expect((await http.post('/multi-exec', [['SET', 'k', 1], bad])).status).toBe(400);
  }
  expect((await http.post('/', ['DBSIZE'])).body).toEqual({ result: 0 });
});

test('a pipeline keeps its order through blocking, waiting for a snapshot, and replies far larger than a chunk', async () => {
  const { http } = await startHttpServer();
  const value = 'v'.repeat(300_000);
  const reads = Array.from({ length: 20 }, () => ['XRANGE', 's', '-', '+']);
  const commands = [['XADD', 's', 1, 'v', value], ['XREAD', 'BLOCK', 10, 'STREAMS', 's', '$'], ['SAVE'], ...reads];
  expect((await http.post('/pipeline', [...commands, ['KEYS', 'x']])).body.map(({ result }) => result)).toEqual([
    ...['1-0', null, 'OK'],
    ...reads.map(() => [['1-0', ['v', value]]]),
    [],
  ]);
});

test('integers keep their digits, and non-UTF-8 strings are returned as base64', async () => {
  const { http, resp } = await startHttp();
  await resp.call('SET', 'binary', Buffer.of(0xff));
  const { bytes } = await http.post('/pipeline', '[["INCRBY","n",9007199254740993],["GET","binary"]]');
  expect(`${bytes}`).toBe('[{"result":9007199254740993},{"result":{"base64":"/w=="}}]');
});
