/** XREADGROUP and XACK workloads. Throughput counts acknowledged entries. */

import { expectEqual, expectInRange, expectPending, expectStored, getGroupInfo } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { runLoad, sumReplies } from '../load.ts';
import { computeSum } from '../statistics.ts';
import { ACK_COMMANDS, createConsumers, type GroupShape } from '../traffic/consumers.ts';
import { createArray } from '../traffic/encoding.ts';
import { createReadingFactory } from '../traffic/entries.ts';
import { Backlog } from '../traffic/fillers.ts';
import { createProducers } from '../traffic/producers.ts';
import { fillBacklog, GROUP, KEY } from './setup.ts';
import type { BenchmarkFunction, BenchmarkRun } from './workload.ts';

const BLOCK_MS = 20;

export interface ConsumeOptions extends GroupShape {
  /** Backlog entries per second of the run. Timing stops early if the server drains the backlog. */
  readonly backlogPerSecond: number;
  /** The number of groups, each with `clients` consumers. */
  readonly groups?: number;
}

export interface GroupProgress {
  readonly delivered: number;
  readonly acknowledged: number;
}

export async function fillForGroups(
  benchmarkRun: BenchmarkRun,
  groups: readonly string[],
  perSecond: number,
): Promise<Backlog> {
  const backlog = new Backlog([KEY], Math.ceil(perSecond * benchmarkRun.seconds));
  await fillBacklog(benchmarkRun, backlog);
  for (const group of groups) await benchmarkRun.client.call('XGROUP', 'CREATE', KEY, group, '0');
  return backlog;
}

/** Checks the pending count of `group`. Only the entries of each consumer's last read may be unacknowledged. */
async function expectAcknowledged(client: ControlClient, group: string, shape: GroupShape, progress: GroupProgress) {
  const pending = progress.delivered - progress.acknowledged;
  expectInRange('entries delivered and not acknowledged', pending, 0, shape.clients * shape.count);
  await expectPending(client, KEY, group, pending);
}

/**
 * Checks the pending count and last delivered ID of `group`. Backlog IDs count from 1, so a skipped or repeated entry
 * makes that ID differ from `progress.delivered`.
 */
export async function expectConsumed(client: ControlClient, group: string, shape: GroupShape, progress: GroupProgress) {
  await expectAcknowledged(client, group, shape, progress);
  const position = await getGroupInfo(client, KEY, group, 'last-delivered-id');
  expectEqual('the last entry delivered (XINFO)', position, `${progress.delivered}-0`);
}

export function createConsumeBenchmark(shape: ConsumeOptions): BenchmarkFunction {
  const { backlogPerSecond, createAckCommands = ACK_COMMANDS.XACK } = shape;
  const groups = createArray(shape.groups ?? 1, (index) => `${GROUP}${index}`);
  const commandsPerAck = createAckCommands(KEY, GROUP, 1).length;
  return async (benchmarkRun) => {
    const backlog = await fillForGroups(benchmarkRun, groups, backlogPerSecond);
    const consumerGroups = groups.map((group) => createConsumers(KEY, group, shape));
    const load = await runLoad(benchmarkRun.endpoint, consumerGroups.flat(), benchmarkRun.seconds);
    const progress = consumerGroups.map((groupConsumers) => {
      const { ids, integerSum } = sumReplies(groupConsumers);
      return { delivered: ids, acknowledged: integerSum / commandsPerAck };
    });
    for (const [index, group] of groups.entries())
      await expectConsumed(benchmarkRun.client, group, shape, progress[index]);
    const entries = computeSum(progress.map(({ acknowledged }) => acknowledged));
    // Verify the newest entry, because it is the last entry that the consumers would delete.
    const newest = await benchmarkRun.client.readNewestEntries(KEY, 1);
    if (newest.length > 0)
      expectEqual('the newest entry', newest, [backlog.getEntry(0, Number.parseInt(newest[0][0], 10))]);
    await expectStored(
      benchmarkRun.client,
      [KEY],
      backlog.entries - (createAckCommands === ACK_COMMANDS.XACK ? 0 : entries),
    );
    return { ...load, entries };
  };
}

/** Producers add at full speed while a group consumes with blocking reads. */
export function createProduceConsumeBenchmark(
  producerOptions: { clients: number; pipeline: number },
  shape: GroupShape,
): BenchmarkFunction {
  return async ({ endpoint, client, seconds }) => {
    await client.call('XGROUP', 'CREATE', KEY, GROUP, '0', 'MKSTREAM');
    const producers = createProducers({ ...producerOptions, createFields: createReadingFactory() }, () => [KEY, '*']);
    const groupConsumers = createConsumers(KEY, GROUP, { ...shape, blockMs: BLOCK_MS });
    const load = await runLoad(endpoint, [...producers, ...groupConsumers], seconds);
    const { ids: delivered, integerSum: acknowledged } = sumReplies(groupConsumers);
    await expectStored(client, [KEY], sumReplies(producers).replies);
    await expectAcknowledged(client, GROUP, shape, { delivered, acknowledged });
    expectEqual('entries read by the group (XINFO)', await getGroupInfo(client, KEY, GROUP, 'entries-read'), delivered);
    // Report `seconds` as the duration, to exclude the final blocked reads: Redis checks their timeouts every 100 ms.
    return { ...load, seconds, entries: acknowledged };
  };
}
