import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { DEFAULT_LIMITS } from '../../src/base/limits.ts';
import { isError } from '../../src/client/decoder.ts';
import type { Argument } from '../../src/client/encoder.ts';
import { createUsers } from '../../src/server/access.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';

const NOAUTH = { error: 'NOAUTH Authentication required.' };
const WRONGPASS = { error: 'WRONGPASS invalid username-password pair or user is disabled.' };

/** Starts a daemon whose default user has the password `secret`. */
async function startWithUsers(rulesByName: Record<string, string> = {}) {
  const users = createUsers();
  users.setDefaultPassword('secret');
  for (const [name, rules] of Object.entries(rulesByName)) users.defineUser(name, rules.split(' '));
  const simulation = await Simulation.start({ users });
  const runCommands = (...lines: string[]) => simulation.callCommands(lines.map((line) => line.split(' ')));
  return { simulation, users, runCommands };
}

describe('database rules', () => {
  const DENIED = { error: 'NOPERM No permissions to access database' };

  test('restrict commands on keys, SELECT and FLUSHALL', async () => {
    const { runCommands } = await startWithUsers({ app: 'on nopass ~* &* +@all db=3 db=1,2' });
    const replies = await runCommands(
      'AUTH app x',
      'PING',
      'GET a',
      'KEYS *',
      'SELECT 3',
      'SELECT 1',
      'GET a',
      'FLUSHALL',
    );
    expect(replies).toEqual(['OK', 'PONG', DENIED, DENIED, DENIED, 'OK', null, DENIED]);
  });

  test('follow a SELECT that is queued in a transaction', async () => {
    const { runCommands } = await startWithUsers({ app: 'on nopass ~* +@all db=1' });
    expect((await runCommands('AUTH app x', 'MULTI', 'SELECT 1', 'DISCARD', 'MULTI', 'GET a', 'DISCARD'))[5]).toEqual(
      DENIED,
    );
    expect((await runCommands('MULTI', 'SELECT 1', 'GET a', 'EXEC')).at(-1)).toEqual(['OK', null]);
  });

  test('apply to each selector separately, and are reset by alldbs and resetdbs', async () => {
    const { runCommands } = await startWithUsers({
      all: 'on nopass ~* +@all db=1 alldbs',
      none: 'on nopass ~* +@all resetdbs',
      mixed: 'on nopass ~* +@all db=1 (~* +get db=0)',
    });
    const replies = await runCommands('AUTH all x', 'GET a', 'AUTH none x', 'GET a', 'AUTH mixed x', 'GET a', 'DEL a');
    expect(replies).toEqual(['OK', null, 'OK', DENIED, 'OK', null, { error: expect.stringMatching(/^NOPERM/) }]);
  });
});

describe('authentication', () => {
  test('is required before any command, and again after RESET', async () => {
    const { runCommands } = await startWithUsers();
    const replies = await runCommands('PING', 'MULTI', 'AUTH wrong', 'AUTH secret', 'PING', 'RESET', 'PING');
    expect(replies).toEqual([NOAUTH, NOAUTH, WRONGPASS, 'OK', 'PONG', 'RESET', NOAUTH]);
  });

  test('by HELLO changes nothing when it fails', async () => {
    const { runCommands } = await startWithUsers();
    const replies = await runCommands('HELLO 3', 'HELLO 3 AUTH default wrong SETNAME a', 'AUTH secret', 'CLIENT INFO');
    expect(replies).toEqual([
      { error: expect.stringMatching(/^NOAUTH HELLO must/) },
      WRONGPASS,
      'OK',
      expect.stringMatching(/ name= .* resp=2 /),
    ]);
  });

  test("accepts each of a user's passwords and hashes, unless it was removed or the user is disabled", async () => {
    const hash = createHash('sha256').update('hashed').digest('hex');
    const { runCommands } = await startWithUsers({
      app: `on >one >two <two #${hash} +acl`,
      old: 'off >one',
      any: 'on nopass',
    });
    const attempts = ['any x', 'app one', 'app hashed', 'app two', `app ${hash}`, 'old one', 'nobody one'];
    const replies = await runCommands(...attempts.map((attempt) => `AUTH ${attempt}`), 'ACL WHOAMI');
    expect(replies).toEqual(['OK', 'OK', 'OK', WRONGPASS, WRONGPASS, WRONGPASS, WRONGPASS, 'app']);
  });

  test('persists across a password change, which applies only to new connections', async () => {
    const { simulation, users, runCommands } = await startWithUsers();
    await runCommands('AUTH secret');
    users.setDefaultPassword('other');
    expect(await runCommands('PING')).toEqual(['PONG']);
    expect(await simulation.connect().send('AUTH', 'secret')).toEqual(WRONGPASS);
  });

  test('is required when the default user is disabled, even with nopass', async () => {
    const { users, runCommands } = await startWithUsers({ default: 'off nopass +@all' });
    expect(users.isDefaultPasswordless).toBe(false);
    expect(await runCommands('PING', 'AUTH default x')).toEqual([NOAUTH, WRONGPASS]);
  });
});

describe('permissions', () => {
  test.each([
    ['+@all -@dangerous ~*', 'XLEN s', 'FLUSHALL', "the 'flushall' command"],
    ['+@stream -xgroup +xgroup|create ~*', 'XGROUP CREATE s g 0 MKSTREAM', 'XGROUP DESTROY s g', "'xgroup|destroy'"],
    ['+select|1', 'SELECT 1', 'SELECT 2', "'select'"],
    ['+@all ~app:*', 'DEL app:1 app:2', 'DEL app:1 other', 'a key'],
    ['+@all ~app:*', 'XREAD STREAMS app:1 app:2 0 0', 'XREAD STREAMS app:1 other 0 0', 'a key'],
    ['+@all ~app:*', 'XREAD COUNT 1 STREAMS app:1 0', 'XREADGROUP GROUP STREAMS app:1 STREAMS other >', 'a key'],
    ['+@all %R~s', 'XRANGE s - +', 'XADD s * f v', 'a key'],
    ['+@all %W~s', 'XADD s * f v', 'XRANGE s - +', 'a key'],
    ['+@all %W~s', 'SET s v', 'SET s v GET', 'a key'],
    ['+@all %W~s', 'EXISTS s', 'EXISTS t', 'a key'],
    ['+@all %R~s %W~s', 'GETDEL s', 'GETDEL t', 'a key'],
    ['+@all ~* resetkeys ~s', 'XLEN s', 'XLEN t', 'a key'],
    ['+@all &news.*', 'PUBLISH news.a x', 'PUBLISH other x', 'a channel'],
    ['+@all &news.*', 'SPUBLISH news.a x', 'SUBSCRIBE news.a other', 'a channel'],
    ['+@all &news.?', 'PSUBSCRIBE news.?', 'PSUBSCRIBE news.*', 'a channel'],
    ['+xlen ~a (+xadd ~b)', 'XADD b * f v', 'XADD a * f v', 'a key'],
    ['allcommands allkeys reset on nopass +ping', 'PING', 'XLEN s', "'xlen'"],
  ])('%s allows %s, and not %s', async (rules, allowed, rejected, reason) => {
    const { runCommands } = await startWithUsers({ app: `on nopass ${rules}` });
    const [, rejection, reply] = await runCommands('AUTH app x', rejected, allowed);
    expect(rejection).toEqual({ error: expect.stringMatching(/^NOPERM /) });
    expect(rejection).toEqual({ error: expect.stringContaining(reason) });
    expect(isError(reply), JSON.stringify(reply)).toBe(false);
  });

  test('abort a transaction that violates them', async () => {
    const { runCommands } = await startWithUsers({ app: 'on nopass +@all ~a' });
    const replies = await runCommands('AUTH app x', 'MULTI', 'XADD a * f v', 'XADD b * f v', 'EXEC', 'XLEN a');
    expect(replies.slice(-2)).toEqual([{ error: expect.stringMatching(/^EXECABORT/) }, 0]);
  });

  test('follow an AUTH inside a transaction', async () => {
    const { runCommands } = await startWithUsers({ app: 'on nopass +@all ~a' });
    const replies = await runCommands('AUTH secret', 'MULTI', 'XLEN b', 'AUTH app x', 'XLEN a', 'XLEN b', 'EXEC');
    expect(replies.at(-1)).toEqual([0, 'OK', 0, { error: expect.stringMatching(/^NOPERM .* the specified keys$/) }]);
  });
});

describe('rules', () => {
  test('may name commands and categories that exist only in Redis', async () => {
    const { runCommands } = await startWithUsers({
      app: 'on nopass sanitize-payload +@hash +@json +hset -eval +json.get +cluster|slots +client|tracking +PING',
    });
    expect(await runCommands('AUTH app x', 'PING')).toEqual(['OK', 'PONG']);
  });

  test.each([
    ['-flushal', 'rule 1 (-flushal) of user app: unknown command'],
    ['on -config|sett', 'rule 2 (-config|sett) of user app: unknown command'],
    ['-select|1', 'rule 1 (-select|1) of user app: unknown command'],
    ['-@dangerus', 'rule 1 (-@dangerus) of user app: unknown category'],
    ['%X~a', 'rule 1 (%X~a) of user app: invalid rule syntax'],
    ['on hunter2', 'rule 2 of user app: invalid rule syntax'],
    ['#hunter2', 'rule 1 of user app: a password hash must be 64 lowercase hexadecimal digits'],
    ['<hunter2', 'rule 1 of user app: the user has no such password to remove'],
    ['(+get >hunter2)', 'rule 1 of user app: a selector may contain only command, key, channel and database rules'],
    ['(+get >hunter2', 'rule 1 of user app: the selector has no closing parenthesis'],
  ])('%s is rejected without quoting a password', (rules, message) => {
    expect(() => createUsers().defineUser('app', rules.split(' '))).toThrow(expect.objectContaining({ message }));
  });

  test('may not define a user twice', () => {
    const users = createUsers();
    users.defineUser('default', ['on']);
    expect(() => users.defineUser('default', ['off'])).toThrow('user default is defined twice');
  });
});

describe('a client that has not authenticated', () => {
  const { unauthenticatedBytes } = DEFAULT_LIMITS;

  test.each([
    ['*11\r\n', 'multibulk'],
    ['a b c d e f g h i j k\r\n', 'multibulk'],
    [`*1\r\n$${unauthenticatedBytes + 1}\r\n`, 'bulk'],
    ['x'.repeat(unauthenticatedBytes + 1), 'request'],
    [`*9\r\n${`$1000\r\n${'x'.repeat(1000)}\r\n`.repeat(5)}`, 'request'],
  ])('is closed for a large request (%#)', async (input, kind) => {
    const { simulation } = await startWithUsers();
    const client = simulation.connect();
    client.sendBytes(Buffer.from(input));
    expect(client.pushes).toEqual([{ error: `ERR Protocol error: unauthenticated ${kind} length` }]);
    await simulation.clock.advanceTime(1000);
    expect(client.isClosed).toBe(true);
  });

  test('buffers only a few kilobytes regardless of unread replies', async () => {
    const { simulation } = await startWithUsers();
    const client = simulation.connect();
    client.isReading = false;
    for (let i = 0; i < 100; i++) client.sendBytes(Buffer.from('PING\r\n'.repeat(10_000)));
    expect(client.connection.bufferedBytes).toBeLessThan(2 * unauthenticatedBytes);
  });

  test('may pipeline large commands after AUTH', async () => {
    const { simulation } = await startWithUsers();
    const add: Argument[] = ['XADD', 's', '1-0', ...Array(20).fill('x'.repeat(10_000))];
    expect(await simulation.callCommands([['AUTH', 'secret'], add])).toEqual(['OK', '1-0']);
  });
});
