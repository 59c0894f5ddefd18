/** Measures a million timers that expire evenly over a minute, in an order that differs from insertion order. */
import { setTimeout as sleep } from 'node:timers/promises';
import { formatCommand } from '../../src/client/encoder.ts';
import { expectCount, expectPending } from '../checks.ts';
import type { ClientWorkload } from '../load.ts';
import { formatCount } from '../report/units.ts';
import { createBelowTarget, createPingRow, createRow, type Row } from '../scale/rows.ts';
import { type Pair, type Probed, type Scenario, scaleCount } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { ID_DEPTH, ReplyScanner } from '../scanner.ts';
import { createNonAckingConsumers } from '../traffic/consumers.ts';
import { type Argument, createArray, createBatch } from '../traffic/encoding.ts';
import { createReadingFactory, PAYLOAD_BYTES } from '../traffic/entries.ts';
import { createFiller } from '../traffic/fillers.ts';
import { limitWorkloads } from '../traffic/limit-workloads.ts';
import { readCpuSeconds } from '../usage.ts';
import { GROUP, KEY } from '../workloads/setup.ts';

const ENTRIES = 1_000_000;
const SPREAD_MS = 60_000;
/** The time allowed for storing the entries and writing the next snapshot. The scrub may take longer. */
const SETUP_MS = 30_000;
const IDLE_MS = 5000;
/** The time allowed for the prober to restart and for the reader to block, before the first timer expires. */
const READY_MS = 2000;
const PIPELINE = 500;
const READ_COUNT = 1000;
/** Coprime with the entry count, so that multiplying by it permutes the entries. */
const STRIDE = 7919;
const DELAY_TARGET = createBelowTarget(50, 'ms');

interface TimerMetrics {
  readonly emptyCpuMs: number | undefined;
  readonly waitingCpuMs: number | undefined;
  readonly p99Ms: number;
  readonly maxDelayMs: number;
}

/** Maps each entry number, from 1, to its due time. */
class DueSchedule {
  readonly entries: number;
  readonly firstMs: number;
  readonly spreadMs: number;

  constructor(factor: number) {
    this.entries = scaleCount(ENTRIES, factor, READ_COUNT);
    this.spreadMs = Math.ceil(SPREAD_MS * factor);
    this.firstMs = Date.now() + Math.ceil(SETUP_MS * Math.max(factor, 0.1)) + IDLE_MS + READY_MS;
  }

  getDueMs(number: number): number {
    return this.firstMs + Math.floor((((number * STRIDE) % this.entries) * this.spreadMs) / this.entries);
  }
}

type Read = Array<[key: string, entries: Array<[id: string, fields: string[]]>]> | null;

export const scheduled: Scenario = {
  name: 'scheduled',
  async run({ factor, runOnMillrace }) {
    const results = await runOnMillrace((session) =>
      measureTimers(session, factor, async (schedule) => {
        const createFields = createReadingFactory();
        const createScheduleCommand = (number: number) => [
          'MR.SCHEDULE',
          KEY,
          'AT',
          schedule.getDueMs(number),
          'n',
          number,
          ...createFields(number),
        ];
        await session.runLoadStep(
          'scheduling',
          [createNumberedWorkload(schedule.entries, ID_DEPTH.XADD, createScheduleCommand)],
          schedule.entries,
        );
        await session.client.call('XGROUP', 'CREATE', KEY, GROUP, '0');
        return (_id, fields) => Number(fields[1]);
      }),
    );
    return createRows(`${formatCount(scaleCount(ENTRIES, factor, READ_COUNT))} scheduled`, results);
  },
};

export const redelivery: Scenario = {
  name: 'redelivery',
  async run({ factor, runOnMillrace }) {
    const results = await runOnMillrace((session) =>
      measureTimers(session, factor, async (schedule) => {
        const { entries } = schedule;
        const ackWaitMs = schedule.firstMs + schedule.spreadMs - Date.now();
        await session.runLoadStep('adding', [createFiller(KEY, entries, PAYLOAD_BYTES)], entries);
        await session.client.call('XGROUP', 'CREATE', KEY, GROUP, '0');
        await session.client.call('MR.POLICY', KEY, GROUP, 'ACKWAIT', ackWaitMs);
        const readers = createNonAckingConsumers(KEY, GROUP, { clients: 1, count: READ_COUNT });
        await session.runLoadStep('delivering', limitWorkloads(readers, entries / READ_COUNT), entries);
        const createBackdateCommand = (id: number) => [
          'XCLAIM',
          KEY,
          GROUP,
          'c0',
          0,
          id,
          'TIME',
          schedule.getDueMs(id) - ackWaitMs,
          'JUSTID',
        ];
        await session.runLoadStep(
          'spreading their times',
          [createNumberedWorkload(entries, ID_DEPTH.EXEC, createBackdateCommand)],
          entries,
        );
        return (id) => Number.parseInt(id, 10);
      }),
    );
    return createRows(`${formatCount(scaleCount(ENTRIES, factor, READ_COUNT))} awaiting redelivery`, results);
  },
};

function createNumberedWorkload(
  count: number,
  idDepth: number,
  createCommand: (number: number) => Argument[],
): ClientWorkload {
  let sent = 0;
  return {
    scanner: new ReplyScanner(idDepth),
    next: () =>
      sent === count ? undefined : createBatch(createArray(PIPELINE, () => formatCommand(createCommand(++sent)))),
  };
}

/** Measures the timers that `storeEntries` creates. It resolves to a function that returns an entry's number. */
async function measureTimers(
  session: ScenarioSession,
  factor: number,
  storeEntries: (schedule: DueSchedule) => Promise<(id: string, fields: string[]) => number>,
): Promise<TimerMetrics> {
  const { client } = session;
  const emptyCpuMs = await measureIdleCpuMs(session);
  const schedule = new DueSchedule(factor);
  const getEntryNumber = await storeEntries(schedule);
  session.reportProgress('waiting');
  const remainingMs = schedule.firstMs - IDLE_MS - READY_MS - Date.now();
  if (remainingMs < 0) throw new Error('storing the entries did not finish before their due time');
  await sleep(remainingMs);
  const waitingCpuMs = await measureIdleCpuMs(session);

  session.reportProgress('reading as they come due');
  const delaysMs = new Float64Array(schedule.entries).fill(Number.NaN);
  let acknowledging: Promise<unknown> = Promise.resolve();
  for (let count = 0; count < schedule.entries;) {
    const args = ['GROUP', GROUP, 'reader', 'COUNT', READ_COUNT, 'BLOCK', IDLE_MS, 'STREAMS', KEY, '>'];
    const entries = ((await client.call('XREADGROUP', ...args)) as Read)?.[0][1];
    if (!entries) throw new Error(`only ${count} of ${schedule.entries} entries were delivered`);
    const nowMs = Date.now();
    for (const [id, fields] of entries)
      delaysMs[getEntryNumber(id, fields) - 1] = nowMs - schedule.getDueMs(getEntryNumber(id, fields));
    count += entries.length;
    acknowledging = client.call('XACK', KEY, GROUP, ...entries.map(([id]) => id));
  }
  await acknowledging;
  expectCount('entries delivered once and not early', delaysMs.filter((ms) => ms >= 0).length, schedule.entries);
  await expectPending(client, KEY, GROUP, 0);
  delaysMs.sort();
  const p99Ms = delaysMs[Math.floor(0.99 * schedule.entries)];
  return { emptyCpuMs, waitingCpuMs, p99Ms, maxDelayMs: delaysMs[schedule.entries - 1] };
}

function measureIdleCpuMs(session: ScenarioSession): Promise<number | undefined> {
  return session.runUnprobed(async () => {
    const before = readCpuSeconds(session.server.pid);
    await sleep(IDLE_MS);
    return before === undefined ? undefined : 1000 * ((readCpuSeconds(session.server.pid) ?? before) - before);
  });
}

function createRows(label: string, results: Pair<Probed<TimerMetrics>>): Row[] {
  return [
    createRow(`CPU in ${IDLE_MS / 1000} s, empty`, 'ms', results, (each) => each.emptyCpuMs),
    createRow(`the same with ${label}, none due`, 'ms', results, (each) => each.waitingCpuMs),
    createRow('from due until a blocked reader has it, p99', 'ms', results, (each) => each.p99Ms, DELAY_TARGET),
    createRow('the same, longest', 'ms', results, (each) => each.maxDelayMs),
    createPingRow(results),
  ];
}
