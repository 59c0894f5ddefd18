import { expect, test } from 'vitest';
import { runFailingStart, startDaemon } from '../support/daemon.ts';

const SECRET_NAME = `9${'Ab'.repeat(40)}`;
const UNKNOWN = { error: expect.stringMatching(/^ERR unknown command/) };

const buildFlags = (renames: string[]) => renames.map((rename) => `--rename-command ${rename}`);

test('rename-command renames and removes commands, including their substitutes', async () => {
  const renames = [`CONFIG ${SECRET_NAME}`, 'FLUSHALL ""', 'XADD ""', 'EVAL ""', 'SUBSCRIBE listen'];
  const client = await (await startDaemon({ args: buildFlags(renames) })).connect();
  expect(await client.call(SECRET_NAME.toUpperCase(), 'GET', 'timeout')).toEqual(['timeout', '0']);
  for (const line of ['CONFIG GET timeout', 'FLUSHALL', 'XADD s * f v', 'MR.ADD s * 1 f v']) {
    expect(await client.call(...line.split(' '))).toEqual(UNKNOWN);
  }
  expect(await client.call('COMMAND', 'LIST', 'FILTERBY', 'PATTERN', 'flush*')).toEqual(['flushdb']);
  expect(await client.call('LISTEN', 'news')).toEqual(['subscribe', 'news', 1]);
});

test('ACL rules use the built-in name of a renamed command', async () => {
  const args = [...buildFlags(['XLEN size']), '--user default on nopass ~* +@all -xlen'];
  const client = await (await startDaemon({ args })).connect();
  expect(await client.call('SIZE', 's')).toEqual({ error: expect.stringMatching(/^NOPERM .* 'xlen'/) });
});

test.each([
  ['FLUSHAL ""', 'there is no command "flushal"'],
  ['GET set', 'already in use'],
  ['GET', 'takes a command and its new name'],
])('rename-command %s fails startup', async (rename, message) => {
  const { code, stderr } = await runFailingStart({ args: buildFlags([rename]) });
  expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
});
