import { expect, test } from 'vitest';
import { createUsers } from '../../src/server/access.ts';
import { startBroker } from '../support/broker.ts';
import { createRange } from '../support/entries.ts';

/** Dead-letters the entries of group `g` in the given `order`. Group `h` has acknowledged them. */
async function startWithDeadLetters(order: number[], options = {}) {
  const broker = await startBroker(options);
  const { runCommand, addEntries, readGroup, advanceTime, simulation } = broker;
  await runCommand('XGROUP CREATE s h 0');
  await runCommand('MR.POLICY s g MAXDELIVER 2 DEADLETTER dead');
  await runCommand('MR.POLICY s h ACKWAIT 1');
  await addEntries(...order.toSorted((a, b) => a - b));
  await readGroup();
  await readGroup('NOACK', 'h c');
  for (const id of order) await simulation.call('XNACK', 's', 'g', 'FATAL', 'IDS', 1, id);
  await advanceTime(20);
  return broker;
}

test('redrives dead letters to their own group only, in any order and after a trim, and reclaims their space', async () => {
  const order = createRange(1, 700).map((n) => 1 + ((n * 263) % 700));
  const { runCommand, readGroup, listIds, advanceTime, restartDaemon, simulation } = await startWithDeadLetters(order);
  await runCommand('XTRIM s MAXLEN 0');
  expect([await runCommand('MR.REDRIVE dead COUNT 600'), await runCommand('MR.REDRIVE dead')]).toEqual([600, 100]);
  await advanceTime(4000);
  await restartDaemon(true);
  await runCommand('RENAME s t');
  await runCommand('RENAME t s');
  expect([await listIds('dead'), await listIds(), await readGroup('', 'h c'), await runCommand('DBSIZE')]).toEqual([
    [],
    [],
    [],
    2,
  ]);
  const entries = createRange(1, 700).map((id) => [`${id}-0`, ['n', `${id}`]]);
  expect(await runCommand('XREADGROUP GROUP g c STREAMS s >')).toEqual([['s', entries]]);
  expect(await runCommand('XPENDING s g - + 1')).toEqual([['1-0', 'c', expect.any(Number), 1]]);
  expect(await runCommand('XREADGROUP GROUP g c STREAMS s 0')).toEqual([['s', entries]]);
  expect(await runCommand('XCLAIM s g d 0 5 RETRYCOUNT 1')).toEqual([entries[4]]);
  await runCommand('XNACK s g FATAL IDS 1 7');
  await advanceTime(20);
  expect((await runCommand('XRANGE dead - +'))[0][1].slice(0, 4)).toEqual(['n', '7', 'mr.source', 's']);
  await runCommand(`XACK s g ${createRange(1, 700).join(' ')}`);
  expect(simulation.storage.store.keyspace.usage.entries).toBe(1);
});

test('a redrive wakes a blocked reader, also without a policy, and skips dead letters that have no destination', async () => {
  const { runCommand, startBlockedRead, listIds, advanceTime } = await startWithDeadLetters([1, 2]);
  await runCommand('MR.POLICY s g');
  const [, [second]] = await runCommand('XRANGE dead - +');
  await runCommand('XADD dead * a b');
  for (const [group, id] of [
    ['none', '1-0'],
    ['g', 'junk'],
    ['g', '0-0'],
  ]) {
    await runCommand(`XADD dead * a b mr.source s mr.group ${group} mr.id ${id} mr.deliveries 1`);
  }
  const reader = await startBlockedRead();
  expect(await runCommand(`MR.REDRIVE dead ${second} ${second} 5`)).toBe(1);
  await advanceTime(1);
  expect(reader.ids).toEqual([2]);
  expect([await runCommand('MR.REDRIVE dead'), (await listIds('dead')).length]).toEqual([1, 4]);
});

test.each(['DEL s', 'FLUSHDB', 'XGROUP DESTROY s g', 'PEXPIRE s 1'])(
  'after %s, no redriven entry remains',
  async (command) => {
    const { runCommand, readGroup, advanceTime, restartDaemon, simulation } = await startWithDeadLetters([1, 2]);
    await runCommand('XTRIM s MAXLEN 0');
    await runCommand('MR.REDRIVE dead');
    await readGroup();
    await runCommand(command);
    await advanceTime(200);
    await restartDaemon();
    expect(simulation.storage.store.keyspace.databases[16].size).toBe(0);
  },
);

test('a policy requires write permission on its dead-letter key, and a redrive requires permissions on the source', async () => {
  const users = createUsers();
  users.defineUser('app', ['on', 'nopass', '+@all', '~s', '%R~dead', '%W~mine']);
  users.defineUser('clerk', ['on', 'nopass', '+@all', '~dead']);
  const { runCommand } = await startWithDeadLetters([1], { users });
  await runCommand('AUTH app x');
  expect(await runCommand('MR.POLICY s g MAXDELIVER 1 DEADLETTER dead')).toEqual({
    error: expect.stringContaining('NOPERM'),
  });
  expect(await runCommand('MR.POLICY s g DEADLETTER mine MAXDELIVER 1')).toBe('OK');
  await runCommand('AUTH clerk x');
  expect([await runCommand('MR.REDRIVE dead'), await runCommand('XLEN dead')]).toEqual([0, 1]);
});

test('does not redrive a dead letter over a new entry with the same ID', async () => {
  const { runCommand, addEntries } = await startWithDeadLetters([1]);
  await runCommand('DEL s');
  await runCommand('XGROUP CREATE s g 0 MKSTREAM');
  expect(await runCommand('MR.REDRIVE dead')).toBe(0);
  await addEntries(1);
  expect(await runCommand('MR.REDRIVE dead')).toBe(0);
});

test('delivers a redriven entry after the group policy is cleared, and deletes it when its pending entry is removed', async () => {
  const { runCommand, readGroup, simulation } = await startWithDeadLetters([1, 2]);
  await runCommand('MR.REDRIVE dead');
  await runCommand('MR.POLICY s g');
  expect(await readGroup()).toEqual([1, 2]);
  await runCommand('XTRIM s MAXLEN 1 DELREF');
  await simulation.callCommands([['MULTI'], ['XACK', 's', 'g', 2], ['MR.POLICY', 's', 'g', 'ACKWAIT', 5], ['EXEC']]);
  expect(simulation.storage.store.keyspace.databases[16].size).toBe(0);
});
