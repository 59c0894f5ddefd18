/** Kills the writer under load and deletes its data directory, then promotes a standby and checks its data. */
import { rm } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK } from '../../src/client/loopback.ts';
import { expectCount, expectInRange, getGroupInfo } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { runLoad } from '../load.ts';
import { expectBacklogIntact } from '../read-back.ts';
import { createBelowTarget, createRow } from '../scale/rows.ts';
import type { Scenario } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { type Server, withServer } from '../servers.ts';
import { measureMs } from '../timing.ts';
import { createConsumers } from '../traffic/consumers.ts';
import { Backlog } from '../traffic/fillers.ts';
import { GROUP, KEY } from '../workloads/setup.ts';
import { runTool, waitUntilArchived } from './daemon.ts';
import type { Seaweed } from './seaweed.ts';

const LOAD_MS = 5000;
/** The time from the last MR.WAITARCHIVE to the kill, in which uploads return to their normal interval. */
const UNCONFIRMED_MS = 1500;
const LOAD_TIMEOUT_SECONDS = 120;
const MAX_ENTRIES = 50_000_000;
const READERS = { clients: 1, count: 100, blockMs: 100 };
const TAKEOVER_LIMIT_MS = 5000;

/** The number of entries added, and the number that the group has acknowledged. */
interface Progress {
  readonly added: number;
  readonly acknowledged: number;
}

export const failover: Scenario = {
  name: 'failover',
  async run(context) {
    const [own] = context.programs;
    const objectStore = await context.getObjectStore();
    const [flags, { env }] = [objectStore.getFlags('failover'), objectStore];
    const results = await withServer(
      { ...own, command: [...own.command, ...flags], env },
      context.parentDir,
      (writer) =>
        context.runOnMillrace(
          (session) => measureFailover(session, writer, objectStore, LOAD_MS * context.factor),
          [...flags, '--standby'],
          env,
        ),
    );
    const target = createBelowTarget(TAKEOVER_LIMIT_MS, 'ms');
    return [
      createRow('from the kill to the first write on the standby', 'ms', results, (each) => each.takeoverMs, target),
      createRow('entries kept: an exact prefix, with all those confirmed', 'entries', results, (each) => each.kept),
      createRow('entries acknowledged, not confirmed, and lost', 'entries', results, (each) => each.lost),
    ];
  },
};

async function measureFailover(
  { server: standby, client, reportProgress }: ScenarioSession,
  writer: Server,
  objectStore: Seaweed,
  loadMs: number,
) {
  const backlog = new Backlog([KEY], MAX_ENTRIES);
  const [producer, [reader]] = [backlog.createFiller(), createConsumers(KEY, GROUP, READERS)];
  const getProgress = (): Progress => ({ added: producer.scanner.ids, acknowledged: reader.scanner.integerSum });
  await writer.client.call('XGROUP', 'CREATE', KEY, GROUP, '0', 'MKSTREAM');

  reportProgress('loading the writer');
  const load = runLoad(writer, [producer, reader], LOAD_TIMEOUT_SECONDS);
  const waitUntilKillTime = async () => {
    await sleep(loadMs);
    const confirmed = getProgress();
    await waitUntilArchived(writer.client);
    await sleep(UNCONFIRMED_MS);
    return confirmed;
  };
  const confirmed = await Promise.race([
    waitUntilKillTime(),
    load.then(() => Promise.reject(new Error('the load ended before the kill'))),
  ]);
  const takeoverMs = await measureMs(async () => {
    await writer.kill();
    await rm(writer.dir, { recursive: true });
    await runTool(objectStore, ['promote', `redis://${LOOPBACK}:${standby.port}`]);
    await client.call('XADD', 'after', '*', 'writer', 'new');
  });

  reportProgress('checking the standby');
  const kept = await expectPrefix(client, backlog, confirmed);
  return { takeoverMs, kept, lost: Math.max(0, getProgress().added - kept) };
}

/** Checks that the stream is a prefix of `backlog` that includes the `confirmed` progress. Resolves to its length. */
async function expectPrefix(client: ControlClient, backlog: Backlog, confirmed: Progress): Promise<number> {
  const kept = await client.getLength(KEY);
  expectInRange('entries kept', kept, confirmed.added, backlog.entries);
  await expectBacklogIntact(client, backlog, kept);
  const delivered = Number.parseInt(String(await getGroupInfo(client, KEY, GROUP, 'last-delivered-id')), 10);
  const [pending, oldest] = await client.getPendingSummary(KEY, GROUP);
  expectInRange('entries delivered', delivered, 0, kept);
  expectInRange('entries acknowledged', delivered - pending, confirmed.acknowledged, delivered);
  // The single consumer acknowledges in order, so the pending entries are a suffix of those delivered.
  if (oldest) expectCount('the oldest pending entry', Number.parseInt(oldest, 10), delivered - pending + 1);
  return kept;
}
