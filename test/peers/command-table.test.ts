import { execFileSync } from 'node:child_process';
import { expect, test } from 'vitest';
import type { Reply } from '../../src/client/decoder.ts';
import { createUsers } from '../../src/server/access.ts';
import { startDaemon } from '../support/daemon.ts';
import { requireRedis, startRedis } from '../support/redis.ts';

test('every command has the arity and the access categories that it has in Redis', async () => {
  const [millrace, redis] = [await (await startDaemon()).connect(), await (await startRedis()).connect()];
  const names = ((await millrace.call('COMMAND', 'LIST')) as string[]).filter((name) => !name.startsWith('mr.'));
  const summarizeCommands = (infos: Reply) => (infos as Reply[][]).map((info) => `${info[0]} ${info[1]} ${info[6]}`);
  const [actual, expected] = await Promise.all(
    [millrace, redis].map((client) => client.call('COMMAND', 'INFO', ...names)),
  );
  expect(summarizeCommands(actual)).toEqual(summarizeCommands(expected));
});

test('an ACL rule may name any command or category of Redis', async () => {
  const redis = await (await startRedis()).connect();
  const commands = (await redis.call('COMMAND', 'LIST')) as string[];
  const categories = ((await redis.call('ACL', 'CAT')) as string[]).map((category) => `@${category}`);
  const rules = [...commands, ...categories].map((name) => `-${name}`);
  expect(() => createUsers().defineUser('app', rules)).not.toThrow();
});

test.each([
  ['XRANGE s - ', 'end [COUNT count]'],
  ['XGROUP CREATE s ', 'group id|$ [MKSTREAM] [ENTRIESREAD count]'],
  ['XDEL ', 'key id [id ...]'],
])("redis-cli's hint after %s comes from COMMAND DOCS", async (input, expectedHint) => {
  const { port } = await startDaemon();
  const output = execFileSync(requireRedis('redis-cli'), ['-p', String(port), '--test_hint', input], {
    encoding: 'utf8',
  });
  expect(output.trim()).toBe(expectedHint);
});
