import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startDaemon } from '../../support/daemon.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { buildAddCommands, formatUrl, readContents, runCommands, ServerPair } from './server-pair.ts';
import { testCopying, testRejection, testResuming } from './shared-suite.ts';

const startServers = (source: string[] = [], target: string[] = []) =>
  ServerPair.create(startDaemon({ args: source }), startDaemon({ args: target }));

testCopying(startServers);
testRejection(startServers);
testResuming(startServers);

test('copies the selected database and keys, and never prints passwords', async () => {
  const pair = await startServers(['--requirepass', 's3/cr@t'], ['--requirepass', 'hidden']);
  await runCommands(pair.source, ['AUTH s3/cr@t', 'SET a0 1', 'SELECT 2', 'SET a2 1', 'SET b2 1']);
  const runImport = (password: string) =>
    pair.startImport(['--match', 'a*'], `${formatUrl(pair.from, `default:${password}@`)}/2`, `${formatUrl(pair.to)}/5`)
      .exited;
  pair.env.MILLRACE_TARGET_PASSWORD = 'hidden';
  const outcomes = [await runImport('s3wrong'), await runImport('s3/cr@t'), await runImport('s3%2Fcr%40t')];
  expect(outcomes.map(({ code }) => code)).toEqual([2, 2, 0]);
  expect(JSON.stringify(outcomes)).not.toMatch(/s3|hidden/);
  await runCommands(pair.target, ['AUTH hidden', 'SELECT 5']);
  expect(await pair.target.call('KEYS', '*')).toEqual(['a2']);
});

test('rejects identical source and target, a foreign state file, and a changed source', async () => {
  const pair = await startServers();
  await runCommands(pair.source, ['SET a 1']);
  const matchRejection = (text: string) => ({ code: 2, stderr: expect.stringContaining(text) });
  expect(await pair.startImport([], formatUrl(pair.to)).exited).toMatchObject(matchRejection('the same server'));
  const file = join(createTempDirectory(), 'notes');
  writeFileSync(file, 'mine');
  expect(await pair.runImport('--state', file)).toMatchObject(matchRejection('state file'));
  expect(readFileSync(file, 'utf8')).toBe('mine');

  await pair.expectInSync();
  await pair.from.restart();
  expect(await pair.runImport()).toMatchObject(matchRejection('has restarted'));
  await runCommands(await pair.from.connect(), ['FLUSHALL']);
  expect(await pair.runImport()).toMatchObject(matchRejection('is empty'));
  expect(await pair.target.call('DBSIZE')).toBe(1);
  expect(await pair.runImport('--same-source')).toMatchObject({ code: 0 });
  expect(await pair.target.call('DBSIZE')).toBe(0);
});

test('reports an entry that is too large for the target, and continues with other keys', async () => {
  const pair = await startServers([], ['--proto-max-bulk-len', '2mb']);
  await runCommands(pair.source, [
    ...buildAddCommands('over', 1, 1, 'x'.repeat(3e6)),
    ...buildAddCommands('under', 1, 20),
  ]);
  await runCommands(pair.source, buildAddCommands('under', 21, 23, 'x'.repeat(1.5e6)));
  expect(await pair.runImport()).toMatchObject({ code: 1, stdout: expect.stringContaining('NOT COPIED "over"') });
  expect((await readContents(pair.target)).under).toEqual((await readContents(pair.source)).under);
});
