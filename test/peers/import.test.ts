import { describe, expect, test } from 'vitest';
import { startDaemon } from '../support/daemon.ts';
import { startRedis } from '../support/redis.ts';
import { buildAddCommands, formatUrl, readContents, runCommands, ServerPair } from '../tools/import/server-pair.ts';
import { testCopying } from '../tools/import/shared-suite.ts';

describe('from Redis', () => testCopying(() => ServerPair.create(startRedis(), startDaemon())));
describe('to Redis', () => testCopying(() => ServerPair.create(startDaemon(), startRedis())));

const PENDING = [...buildAddCommands('s', 1, 3), 'XGROUP CREATE s g 0', 'XREADGROUP GROUP g a STREAMS s >'];

test('imports with a read-only user, and reports unsupported types', async () => {
  const pair = await ServerPair.create(startRedis(), startDaemon());
  await runCommands(pair.source, [...PENDING, 'HSET h a 1', 'ACL SETUSER reader on >secret %R~* +@read']);
  const { code, stdout } = await pair.startImport(['--skip-unsupported'], formatUrl(pair.from, 'reader:secret@'))
    .exited;
  expect(stdout).toMatch(/skipped "h": .* hash\nOnly database 0/);
  expect(code).toBe(0);
  expect(await readContents(pair.target)).toEqual(await readContents(pair.source));
});

test('a key of another type makes it exit 1, unless --match excludes the key', async () => {
  const pair = await ServerPair.create(startRedis(), startDaemon());
  await runCommands(pair.source, [...PENDING, 'RPUSH list a']);
  const { code, stdout } = await pair.runImport();
  expect(stdout).toMatch(/NOT COPIED "list": .* list\n.*--skip-unsupported.*INCOMPLETE/s);
  expect(stdout).not.toContain('Verified');
  expect(code).toBe(1);
  expect(await pair.target.call('XLEN', 's')).toBe(3);
  expect((await pair.runImport('--match', 's')).code).toBe(0);
});

test('a database that the user may not select makes it exit 1', async () => {
  const pair = await ServerPair.create(startRedis(), startDaemon());
  await runCommands(pair.source, [
    ...PENDING,
    'SELECT 3',
    'SET k v',
    'ACL SETUSER reader on >secret %R~* +@read +info',
  ]);
  expect(await pair.startImport(['--skip-unsupported'], formatUrl(pair.from, 'reader:secret@')).exited).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('NOT COPIED database 3'),
  });
});

test('scheduled entries make it exit 1, unless they are skipped', async () => {
  const pair = await ServerPair.create(startDaemon(), startRedis());
  await runCommands(pair.source, [...PENDING, 'MR.SCHEDULE s IN 3600000 f v']);
  expect(await pair.runImport()).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('NOT COPIED the scheduled'),
  });
  expect(await pair.expectInSync('--skip-unsupported')).toContain('skipped the scheduled');
});

test('stops on a full target, and resumes once it has free memory', async () => {
  const pair = await ServerPair.create(startDaemon(), startRedis({ args: ['--maxmemory', '4mb'] }));
  await runCommands(pair.source, buildAddCommands('s', 1, 500, 'x'.repeat(10_000)));
  expect(await pair.runImport()).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/the target \S+ replied: OOM/),
  });
  await runCommands(pair.target, ['CONFIG SET maxmemory 0']);
  await pair.expectInSync();
});

test('released entries stay claimable on a target without XNACK', async () => {
  const pair = await ServerPair.create(startDaemon(), startRedis({ args: ['--rename-command', 'XNACK', ''] }));
  await runCommands(pair.source, [...PENDING, 'XNACK s g FAIL IDS 1 2-0']);
  expect((await pair.runImport()).stdout).toMatch(/no XNACK.*Verified/s);
  expect(await pair.target.call('XAUTOCLAIM', 's', 'g', 'b', 3_600_000, 0, 'JUSTID')).toEqual(['0-0', ['2-0'], []]);
});
