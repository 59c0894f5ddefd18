// Import tests that run against any pair of servers.
import { expect, test } from 'vitest';
import { type Reply, toFieldMap } from '../../../src/client/decoder.ts';
import { buildAddCommands, readContents, runCommands, type ServerPair } from './server-pair.ts';

const BINARY = Buffer.from([0, 255, 13, 10, 36, 128]);
const MAX_UINT64 = '18446744073709551615';
const FAR_FUTURE_MS = 4_000_000_000_000;

type StartServers = () => Promise<ServerPair>;

export function testCopying(startServers: StartServers): void {
  test('copies the full state of each key, and a second run syncs the changes', async () => {
    const pair = await startServers();
    const { source, target } = pair;
    await runCommands(source, [
      ['XADD', BINARY, '1-1', BINARY, BINARY, 'a', 1, 'a', 2, '', ''],
      ['XADD', BINARY, `${MAX_UINT64}-${MAX_UINT64}`, 'a', 1],
      ['XGROUP', 'CREATE', BINARY, BINARY, 0],
      ['XREADGROUP', 'GROUP', BINARY, '', 'STREAMS', BINARY, '>'],
      ['SET', '', BINARY],
      ...buildAddCommands('jobs', 1, 3000),
      ...['XGROUP CREATE jobs g 0', 'XGROUP CREATE jobs late $', 'XGROUP CREATECONSUMER jobs g idle'],
      ...['XREADGROUP GROUP g a COUNT 1500 STREAMS jobs >', 'XREADGROUP GROUP g b COUNT 900 STREAMS jobs >'],
      'XCLAIM jobs g b 0 500-0 TIME 1700000000000 RETRYCOUNT 7',
      ...['XNACK jobs g FATAL IDS 2 5-0 600-0', 'XACK jobs g 601-0', 'XTRIM jobs MINID 100'],
      ...['XDEL jobs 700-0 2500-0 3000-0', `PEXPIREAT jobs ${FAR_FUTURE_MS}`, 'XGROUP CREATE empty g 0 MKSTREAM'],
      ...buildAddCommands('drained', 1, 3),
      ...['XGROUP CREATE drained g 0', 'XREADGROUP GROUP g a STREAMS drained >', 'XTRIM drained MAXLEN 0'],
      'XSETID drained 9-9 ENTRIESADDED 9007199254740993',
      ...[
        ...buildAddCommands('remade', 1, 5),
        ...buildAddCommands('rewound', 1, 5),
        ...buildAddCommands('gone', 1, 2),
        'XDEL remade 2-0',
      ],
      ...[`SET lock 1 PXAT ${FAR_FUTURE_MS}`, 'SET retyped 1', 'ZADD due -inf a 1.5 b inf c'],
      ['ZADD', 'large', ...Array.from({ length: 400 }, (_, index) => [index % 7, `m${index}`]).flat()],
      ...['SELECT 3', 'SET elsewhere 1', 'SELECT 0'],
    ]);
    const before = await readContents(source);
    await pair.expectInSync();
    expect(await readContents(source)).toEqual(before);
    expect(
      await target.pipeline([
        ['SELECT', 3],
        ['GET', 'elsewhere'],
        ['SELECT', 0],
      ]),
    ).toEqual(['OK', '1', 'OK']);
    const [group] = toFieldMap(await target.call('XINFO', 'STREAM', 'jobs', 'FULL', 'COUNT', 500)).groups as Reply[];
    expect(toFieldMap(group)['entries-read']).toBe(2400);
    expect(Math.abs((toFieldMap(group).pending as number[][])[499][2] - 1_700_000_000_000)).toBeLessThan(250);

    await runCommands(source, [
      ...buildAddCommands('jobs', 3001, 3010),
      ...['XREADGROUP GROUP g c STREAMS jobs >', 'XACK jobs g 1-0 800-0', 'XNACK jobs g FAIL IDS 1 700-0'],
      ...['XCLAIM jobs g c 0 900-0', 'XDEL jobs 900-0 2600-0 3005-0', 'XTRIM jobs MINID 200', 'PERSIST jobs'],
      ...['XGROUP DELCONSUMER jobs g b', 'XGROUP DESTROY jobs late', 'DEL remade rewound gone retyped'],
      ...buildAddCommands('remade', 1, 6, 'other'),
      ...buildAddCommands('rewound', 1, 2),
      ...['ZADD retyped 1 a', 'SET lock 2', 'ZADD due 2 b', 'ZREM large m7'],
    ]);
    expect(await pair.expectInSync()).toMatch(/Copied 17 entries.* 1 removed/);
    expect(await pair.expectInSync('--verify-all')).toMatch(/Copied 0 entries.* 0 written/);
  });
}

export function testRejection(startServers: StartServers): void {
  test("does not overwrite foreign keys, or copies that the target's clients modified", async () => {
    const pair = await startServers();
    const { source, target } = pair;
    const modifications = {
      added: 'XADD added 9-0 a 1',
      read: 'XREADGROUP GROUP g a NOACK STREAMS read >',
      acked: 'XACK acked g 1-0',
      claimed: 'XCLAIM claimed g a 0 1-0',
      trimmed: 'XTRIM trimmed MAXLEN 2',
      expiring: 'EXPIRE expiring 1000',
      deleted: 'DEL deleted',
    };
    const streams = Object.keys(modifications);
    for (const key of streams)
      await runCommands(source, [
        ...buildAddCommands(key, 1, 3),
        `XGROUP CREATE ${key} g 0`,
        `XREADGROUP GROUP g a COUNT 1 STREAMS ${key} >`,
      ]);
    await runCommands(source, ['SET count 1', 'ZADD due 1 a 2 b']);
    await pair.expectInSync();

    await runCommands(target, [
      ...Object.values(modifications),
      'INCR count',
      'ZPOPMIN due',
      ...buildAddCommands('theirs', 1, 1),
    ]);
    await runCommands(source, [
      ...[...streams, 'theirs'].flatMap((key) => buildAddCommands(key, 10, 10)),
      'DEL count',
      'SET new 1',
    ]);
    const before = await readContents(target);
    const { code, stdout } = await pair.runImport();
    expect(code).toBe(1);
    const reportedKeys = [...stdout.matchAll(/^NOT COPIED "(\w+)"/gm)].map(([, key]) => key);
    expect(reportedKeys.sort()).toEqual([...streams, 'count', 'due', 'theirs'].sort());
    expect(await readContents(target)).toEqual({ ...before, new: [-1, ['1']] });

    await runCommands(target, [['DEL', ...reportedKeys]]);
    await pair.expectInSync('--restore-deleted');
  });
}

export function testResuming(startServers: StartServers): void {
  test('resumes after SIGKILL while the source is being modified', async () => {
    const pair = await startServers();
    const { source, target } = pair;
    await runCommands(source, [
      ...buildAddCommands('s', 1, 6000),
      'XGROUP CREATE s g 0',
      'XREADGROUP GROUP g a COUNT 3000 STREAMS s >',
    ]);
    let isBusy = true;
    const traffic = (async () => {
      for (let n = 1; isBusy; n++) {
        await runCommands(source, [
          ...buildAddCommands('s', 6000 + n, 6000 + n),
          ...[`XREADGROUP GROUP g c${n % 3} COUNT 2 STREAMS s >`, `XACK s g ${3 * n}-0`, `XTRIM s MINID ${n}`],
          ...[`XDEL s ${3000 + 2 * n}-0`, `ZADD z ${n} m${n % 50}`, 'INCR n'],
        ]);
      }
    })();
    const hasEntries = async () => Number(await target.call('XLEN', 's')) > 1000;
    const hasPending = async () => Number(((await target.call('XPENDING', 's', 'g')) as Reply[])[0]) > 0;
    for (const isDue of [hasEntries, hasPending]) {
      const program = pair.startImport();
      while (program.isRunning && !(await isDue()));
      await program.stop('SIGKILL');
    }
    const { code, stdout } = await pair.runImport();
    expect(stdout).not.toContain('NOT COPIED');
    expect(code).toBe(stdout.includes('kept changing') ? 1 : 0);
    isBusy = false;
    await traffic;
    await pair.expectInSync();
  });
}
