import { expect, test } from 'vitest';
import { INTERNAL_DATABASE_OFFSET } from '../../src/keyspace/key.ts';
import { dumpStore } from '../../src/tools/admin/dump.ts';
import { startBroker } from '../support/broker.ts';
import { NO_SNAPSHOTS, repairAndStart, runCheck } from '../tools/admin/stores.ts';

const HOUR_MS = 3_600_000;
const FUTURE_ID = '1799000000000000-0';

async function startWithClock(...commands: string[]) {
  const broker = await startBroker();
  const { simulation } = broker;
  for (const command of commands) await broker.runCommand(command);
  return {
    ...broker,
    getInternalKeyNames: () =>
      [...simulation.storage.store.keyspace.keys()]
        .filter((key) => key.database >= INTERNAL_DATABASE_OFFSET)
        .map(({ name }) => name),
    /** Steps the wall clock by `stepMs`. With `isDown`, the step occurs between a power failure and the restart. */
    async stepClock(stepMs: number, isDown = false) {
      if (isDown) simulation.cutPower();
      simulation.clock.wallOffsetMs += stepMs;
      if (isDown) await simulation.start();
    },
  };
}

test.each([false, true])(
  'entries added with * after a future ID expire on time, across restarts and a rename (snapshot: %s)',
  async (hasSnapshot) => {
    const { runCommand, advanceTime, restartDaemon, getInternalKeyNames } = await startWithClock(
      'MR.RETAIN s MAXAGE 10000',
      `XADD s ${FUTURE_ID} n 0`,
    );
    await runCommand('XADD s * n 1');
    await advanceTime(4000);
    await runCommand('MR.ADD s * 1 n 2 1 n 3');
    await runCommand('RENAME s t');
    await restartDaemon(hasSnapshot, 3000);
    await advanceTime(2700);
    expect(await runCommand('XLEN t')).toBe(4);
    await advanceTime(500);
    expect(await runCommand('XLEN t')).toBe(2);
    await restartDaemon(hasSnapshot, 3300);
    expect(await runCommand('XLEN t')).toBe(2);
    await advanceTime(700);
    expect([await runCommand('XLEN t'), getInternalKeyNames()]).toEqual([0, ['clock']]);
  },
);

test.each([false, true])('stored add times pass the check, a dump and a repair (snapshot: %s)', async (hasSnapshot) => {
  const { runCommand, simulation } = await startBroker(NO_SNAPSHOTS);
  for (const command of ['MR.RETAIN s MAXAGE 5000', `XADD s ${FUTURE_ID} n 0`, 'XADD s * n 1'])
    await runCommand(command);
  if (hasSnapshot) await runCommand('SAVE');
  await simulation.stop();
  expect(await runCheck(simulation)).toMatchObject({ isCorrupt: false, findings: [] });
  const lines = [];
  await simulation.clock.runUntilSettled(dumpStore(simulation.disk, (line) => void lines.push(line)));
  expect(lines).toContainEqual(expect.objectContaining({ key: 'added:s' }));
  const { simulation: copy } = await repairAndStart(simulation);
  expect(await copy.call('XLEN', 's')).toBe(2);
  await copy.clock.advanceTime(5300);
  expect(await copy.call('XLEN', 's')).toBe(0);
});

test('MAXAGE that is set after a future ID applies to entries added with *', async () => {
  const { runCommand, advanceTime } = await startWithClock(
    `XADD s ${FUTURE_ID} n 0`,
    'XADD s * n 1',
    'MR.RETAIN s MAXAGE 500',
  );
  await advanceTime(700);
  expect(await runCommand('XLEN s')).toBe(0);
});

test.each(['DEL s', 'MR.RETAIN s MAXLEN 5'])('%s removes the stored add times', async (command) => {
  const { runCommand, getInternalKeyNames } = await startWithClock(
    'MR.RETAIN s MAXAGE 500',
    `XADD s ${FUTURE_ID} n 0`,
    'XADD s * n 1',
  );
  expect(getInternalKeyNames()).toContain('added:s');
  await runCommand(command);
  expect(getInternalKeyNames()).toEqual(['clock']);
});

test('after XSETID lowers the last ID, an old add time does not expire new entries', async () => {
  const { runCommand, advanceTime } = await startWithClock(
    'MR.RETAIN s MAXAGE 1000',
    `XADD s ${FUTURE_ID} n 0`,
    'XADD s * n 1',
  );
  await advanceTime(800);
  for (const command of ['XTRIM s MAXLEN 0', 'XSETID s 1', 'XADD s * n 2']) await runCommand(command);
  await advanceTime(800);
  expect(await runCommand('XLEN s')).toBe(1);
});

test.each([false, true])('MAXAGE continues after the clock steps back (daemon down: %s)', async (isDown) => {
  const { runCommand, advanceTime, stepClock } = await startWithClock('MR.RETAIN s MAXAGE 1000', 'XADD s * n 1');
  await stepClock(-HOUR_MS, isDown);
  await advanceTime(800);
  expect(await runCommand('XLEN s')).toBe(1);
  await advanceTime(500);
  expect(await runCommand('XLEN s')).toBe(0);
});

test('a forward step of the clock expires no entry early', async () => {
  const { runCommand, advanceTime, stepClock } = await startWithClock('MR.RETAIN s MAXAGE 5000', 'XADD s * n 1');
  await advanceTime(1000);
  await stepClock(HOUR_MS);
  await runCommand('XADD s * n 2');
  await advanceTime(3800);
  expect(await runCommand('XLEN s')).toBe(2);
  await advanceTime(400);
  expect(await runCommand('XLEN s')).toBe(1);
  await advanceTime(1100);
  expect(await runCommand('XLEN s')).toBe(0);
});

test.each([
  ['*', false],
  ['*', true],
  ['an explicit ID', false],
])('detected forward steps survive restarts (added with %s, snapshot: %s)', async (idKind, hasSnapshot) => {
  const { runCommand, advanceTime, stepClock, restartDaemon, simulation } =
    await startWithClock('MR.RETAIN s MAXAGE 10000');
  for (const stepMs of [HOUR_MS, 2 * HOUR_MS]) {
    await runCommand(`XADD s ${idKind === '*' ? '*' : simulation.clock.nowMs()} n 1`);
    await stepClock(stepMs);
    await advanceTime(1000);
    await restartDaemon(hasSnapshot, 1000);
  }
  await advanceTime(5500);
  expect(await runCommand('XLEN s')).toBe(2);
  await advanceTime(1000);
  expect(await runCommand('XLEN s')).toBe(1);
  await advanceTime(2000);
  expect(await runCommand('XLEN s')).toBe(0);
});

test.each([false, true])(
  'a reverted forward step delays expiry by at most MAXAGE (daemon down: %s)',
  async (isDown) => {
    const { runCommand, advanceTime, stepClock, restartDaemon } = await startWithClock(
      'MR.RETAIN s MAXAGE 5000',
      'XADD s * n 1',
    );
    await stepClock(HOUR_MS);
    await advanceTime(1000);
    await stepClock(-HOUR_MS, isDown);
    await advanceTime(3000);
    await restartDaemon(false, 0);
    expect(await runCommand('XLEN s')).toBe(1);
    await advanceTime(isDown ? 2300 : 1300);
    expect(await runCommand('XLEN s')).toBe(0);
  },
);

test.each([false, true])('correcting a slow clock expires no entry early (daemon down: %s)', async (isDown) => {
  const { runCommand, advanceTime, stepClock } = await startWithClock('MR.RETAIN s MAXAGE 5000', 'XADD s * n 1');
  await stepClock(-HOUR_MS);
  await runCommand('XADD s * n 2');
  await advanceTime(500);
  await stepClock(HOUR_MS, isDown);
  await advanceTime(4000);
  expect(await runCommand('XLEN s')).toBe(2);
  await advanceTime(1300);
  expect(await runCommand('XLEN s')).toBe(0);
});

test.each([false, true])(
  'ACKWAIT and CONSUMERTTL continue after the clock steps back (daemon down: %s)',
  async (isDown) => {
    const { runCommand, addEntries, readGroup, advanceTime, stepClock } = await startWithClock(
      'XGROUP CREATE s h 0',
      'MR.POLICY s g ACKWAIT 1000',
      'MR.POLICY s h CONSUMERTTL 1000',
    );
    await addEntries(1);
    await readGroup();
    await readGroup('', 'h c');
    await stepClock(-HOUR_MS, isDown);
    await advanceTime(800);
    expect([await readGroup(), await runCommand('XINFO CONSUMERS s h')]).toEqual([[], [expect.any(Array)]]);
    await advanceTime(500);
    expect([await readGroup(), await runCommand('XINFO CONSUMERS s h')]).toEqual([[1], []]);
  },
);

test.each(['a future ID', 'a step back', 'a step back while down'])(
  'IDMP expires on time after %s',
  async (scenario) => {
    const { runCommand, advanceTime, stepClock } = await startWithClock('XCFGSET s IDMP-DURATION 2');
    const addIdempotentEntry = () => runCommand('XADD s IDMP producer token * n 1');
    if (scenario === 'a future ID') await runCommand(`XADD s ${FUTURE_ID} n 0`);
    const firstId = await addIdempotentEntry();
    if (scenario !== 'a future ID') await stepClock(-HOUR_MS, scenario.endsWith('down'));
    await advanceTime(1800);
    expect(await addIdempotentEntry()).toBe(firstId);
    await advanceTime(600);
    expect(await addIdempotentEntry()).not.toBe(firstId);
  },
);
