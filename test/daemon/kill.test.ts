import { expect, test } from 'vitest';
import { ConnectionClosedError } from '../support/client.ts';
import { startDaemon } from '../support/daemon.ts';

const STREAMS = ['north', 'south'];
const GROUP = 'crew';
const PIPELINE_DEPTHS = [1, 32];
const CONSUMERS = ['ann', 'bob'];
/** Each round ends with a kill, once this many more entries have been acknowledged. */
const ACKS_PER_ITERATION = [5, 400, 60, 900, 200];

/** The state of one stream according to the replies that clients received. */
class ExpectedState {
  nextSerial = 0;
  added = new Map();
  delivered = new Map();
  /** IDs sent in XACK, with or without a reply. After a kill they may or may not be pending. */
  ackSent = new Set();
  acked = new Set();

  constructor(key) {
    this.key = key;
  }
}

function buildFields(serial) {
  return ['serial', String(serial), 'padding', `${serial};`.repeat(serial % 97 === 0 ? 2000 : serial % 20)];
}

async function produceEntries(client, expectedState, depth) {
  for (;;) {
    const batch = Array.from({ length: depth }, () => buildFields(expectedState.nextSerial++));
    for (const fields of batch) client.send('XADD', expectedState.key, '*', ...fields);
    for (const fields of batch) {
      const id = await client.read();
      expect(id).toMatch(/^\d+-\d+$/);
      expect(expectedState.added.has(id), `${id} was assigned twice`).toBe(false);
      expectedState.added.set(id, fields);
    }
  }
}

async function consumeEntries(client, expectedState, consumer, onAcked) {
  const read = ['XREADGROUP', 'GROUP', GROUP, consumer, 'COUNT', 20, 'BLOCK', 0, 'STREAMS', expectedState.key, '>'];
  for (;;) {
    const [[, entries]] = await client.call(...read);
    for (const [id, fields] of entries) {
      expect(expectedState.delivered.has(id), `${id} was delivered twice`).toBe(false);
      expectedState.delivered.set(id, { consumer, fields });
    }
    // Entries whose field value is divisible by 3 are never acknowledged, so that recovery of pending entries is
    // checked too.
    const ids = entries.filter(([, fields]) => fields[1] % 3 !== 0).map(([id]) => id);
    if (ids.length === 0) continue;
    for (const id of ids) expectedState.ackSent.add(id);
    expect(await client.call('XACK', expectedState.key, GROUP, ...ids)).toBe(ids.length);
    for (const id of ids) expectedState.acked.add(id);
    onAcked(ids.length);
  }
}

async function runLoadUntilKilled(daemon, expectedStates, acks) {
  let remaining = acks;
  const onAcked = (count) => {
    remaining -= count;
    if (remaining <= 0) daemon.kill();
  };
  const jobs = expectedStates.flatMap((expectedState) => [
    ...PIPELINE_DEPTHS.map((depth) => (client) => produceEntries(client, expectedState, depth)),
    ...CONSUMERS.map((consumer) => (client) => consumeEntries(client, expectedState, consumer, onAcked)),
  ]);
  const clients = await Promise.all(jobs.map(() => daemon.connect()));
  await Promise.all(
    jobs.map((job, index) =>
      job(clients[index]).catch((error) => {
        if (!(error instanceof ConnectionClosedError && remaining <= 0)) throw error;
      }),
    ),
  );
}

async function findLosses(client, { key, added, delivered, ackSent, acked }) {
  const stored = new Map(await client.call('XRANGE', key, '-', '+'));
  const owners = new Map(await client.call('XPENDING', key, GROUP, '-', '+', stored.size + 1));
  const isStored = (id, fields) => String(stored.get(id)) === String(fields);
  const filterIds = (map, isWrong) => [...map].filter(([id, value]) => isWrong(id, value)).map(([id]) => id);
  return Object.entries({
    corrupt: filterIds(stored, (id, fields) => !isStored(id, buildFields(Number(fields[1])))),
    'added but missing': filterIds(added, (id, fields) => !isStored(id, fields)),
    'delivered but missing': filterIds(delivered, (id, { fields }) => !isStored(id, fields)),
    'delivered but not pending': filterIds(
      delivered,
      (id, { consumer }) => !ackSent.has(id) && owners.get(id) !== consumer,
    ),
    'acknowledged but pending': filterIds(owners, (id) => acked.has(id)),
  }).flatMap(([fault, ids]) => ids.map((id) => `${key} ${id}: ${fault}`));
}

test.each(['always', 'everysec'])(
  'kill -9 under concurrent adds, group reads and acknowledgements loses no acknowledged write, with %s',
  async (policy) => {
    const daemon = await startDaemon({ args: ['--appendfsync', policy] });
    const expectedStates = STREAMS.map((key) => new ExpectedState(key));
    const setup = await daemon.connect();
    for (const key of STREAMS) expect(await setup.call('XGROUP', 'CREATE', key, GROUP, 0, 'MKSTREAM')).toBe('OK');

    for (const acks of ACKS_PER_ITERATION) {
      await runLoadUntilKilled(daemon, expectedStates, acks);
      await daemon.restart();
      const verifier = await daemon.connect();
      for (const expectedState of expectedStates) expect(await findLosses(verifier, expectedState)).toEqual([]);
    }
  },
);
