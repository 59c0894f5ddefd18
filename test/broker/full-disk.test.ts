import { expect, test } from 'vitest';
import { isError } from '../../src/client/decoder.ts';
import { startBroker } from '../support/broker.ts';
import { buildXadd, createRange } from '../support/entries.ts';

/** Adds entries 1 to 300 and runs `commands`. Then removes all free space, and writes until adds are rejected. */
async function startWithFullDisk(...commands: string[]) {
  const broker = await startBroker();
  const { simulation, runCommand, addEntries, advanceTime } = broker;
  await addEntries(...createRange(1, 300));
  for (const command of commands) await runCommand(command);
  await advanceTime(2000);
  simulation.disk.capacityBytes = simulation.disk.usedBytes;
  for (let id = 1; !isError(await simulation.call(...buildXadd('filler', id))); id++);
  await advanceTime(1000);
  return broker;
}

test('ACKED removes entries on a full disk, after XACK and after XGROUP DESTROY', async () => {
  const { runCommand, readGroup, advanceTime, listIds } = await startWithFullDisk(
    'MR.RETAIN s ACKED',
    'XGROUP CREATE s h 100',
  );
  await readGroup('COUNT 200');
  expect(await runCommand(`XACK s g ${createRange(2, 200).join(' ')}`)).toBe(199);
  expect(await listIds()).toEqual([1, ...createRange(101, 300)]);
  await runCommand('XGROUP DESTROY s h');
  await advanceTime(1000);
  expect(await listIds()).toEqual([1, ...createRange(201, 300)]);
});

test('a trim frees MAXPENDING slots on a full disk', async () => {
  const { runCommand, startBlockedRead, advanceTime } = await startWithFullDisk(
    'MR.POLICY s g MAXPENDING 2',
    'XREADGROUP GROUP g c STREAMS s >',
  );
  const reader = await startBlockedRead();
  await runCommand('XTRIM s MINID 3');
  await advanceTime(1000);
  expect(reader.ids).toEqual([3, 4]);
});

test('CONSUMERTTL releases pending entries on a full disk', async () => {
  const { startBlockedRead, advanceTime } = await startWithFullDisk(
    'MR.POLICY s g MAXPENDING 2 CONSUMERTTL 20000',
    'XREADGROUP GROUP g c STREAMS s >',
  );
  const reader = await startBlockedRead('second');
  expect(reader.ids).toBeUndefined();
  await advanceTime(20_000);
  expect(reader.ids).toEqual([1, 2]);
});
