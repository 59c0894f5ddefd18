/** Measures each command family on small and large data, to check that no cost grows faster than the peer's. */
import { encodeCommands, formatCommand } from '../../../src/client/encoder.ts';
import { expectCount } from '../../checks.ts';
import { ControlClient } from '../../control-client.ts';
import { runLoad } from '../../load.ts';
import { formatCount } from '../../report/units.ts';
import { ID_DEPTH, ReplyScanner } from '../../scanner.ts';
import { computeMedian } from '../../statistics.ts';
import { type Batch, createArray, createBatch } from '../../traffic/encoding.ts';
import { PAYLOAD_BYTES } from '../../traffic/entries.ts';
import { createFiller } from '../../traffic/fillers.ts';
import { createPeerTarget, createPingRow, createRow } from '../rows.ts';
import { type Scenario, scaleCount } from '../scenario.ts';
import type { ScenarioSession } from '../scenario-session.ts';

const SMALL = 1000;
const LARGE = 1_000_000;
/** The number of commands per pipeline. The commands of a pipeline share one fsync. */
const PIPELINE = 250;
const SAMPLES = 9;
const BATCHES_PER_SAMPLE = 10;
/** Time limit per sample, so a slow command gets fewer calls. */
const SAMPLE_SECONDS = 0.1;
/**
 * The maximum cost ratio of large to small data, allowing for noise and CPU cache misses. A linear cost gives 1,000.
 */
const MAX_GROWTH = 3;

/**
 * Returns a command line that leaves the data size unchanged. `index` is a pseudo-random number from 1 to `size`, and
 * `call` is the call counter.
 */
type Operation = (index: number, call: number, size: number) => string;

const OPERATIONS: Record<string, Operation> = {
  'XADD MAXLEN': (_index, _call, size) => `XADD capped MAXLEN ${size} * field value`,
  'XADD IDMP': (_index, call, size) => `XADD capped IDMP p${call % 100} m${call} MAXLEN ${size} * field value`,
  'XRANGE COUNT 10': (index) => `XRANGE s ${index} + COUNT 10`,
  'XREVRANGE COUNT 10': (index) => `XREVRANGE s ${index} - COUNT 10`,
  'XREAD COUNT 10': (index) => `XREAD COUNT 10 STREAMS s ${index}`,
  'XINFO STREAM, GROUPS': () => 'XINFO STREAM s; XINFO GROUPS s',
  'XADD, XREADGROUP, XACKDEL': (_index, call, size) =>
    `XADD q ${size + call} field value; XREADGROUP GROUP g c STREAMS q >; XACKDEL q g ACKED IDS 1 ${size + call}`,
  'XDELEX ACKED': (index) => `XDELEX s ACKED IDS 1 ${index}`,
  'XPENDING COUNT 10': (index) => `XPENDING s g ${index} + 10`,
  XCLAIM: (index, call) => `XCLAIM s g c${call % 2} 0 ${index} JUSTID`,
  'XAUTOCLAIM COUNT 10': (index, call) => `XAUTOCLAIM s g c${call % 2} 0 ${index} COUNT 10 JUSTID`,
  'XNACK, XREADGROUP CLAIM': (index) =>
    `XNACK s g FAIL IDS 1 ${index}; XREADGROUP GROUP g c0 COUNT 1 CLAIM 0 STREAMS s >`,
  'EXISTS, EXPIRE': (index, call) => `EXISTS k${index}; EXPIRE k${index} ${90_000 + (call % 999)}`,
  'RENAME, twice': (index) => `RENAME k${index} other; RENAME other k${index}`,
  'DEL, SET': (index) => `DEL k${index}; SET k${index} 1`,
  'SCAN COUNT 10': (index) => `SCAN ${index >> 1} COUNT 10`,
  'SET, GET, INCR': (index) => `SET k${index} 5; GET k${index}; INCR k${index}`,
  ZADD: (index, call) => `ZADD z ${index + (call % 7)} m${index}`,
  'ZCOUNT, ZRANGE of 10': (index) => `ZCOUNT z 0 ${index}; ZRANGE z ${index} +inf BYSCORE LIMIT 0 10`,
  'ZADD, ZPOPMIN': (_index, call, size) => `ZADD z ${2 * size + call} n${call}; ZPOPMIN z`,
  'WATCH, MULTI, SET, EXEC': (index) => `WATCH k${index}; MULTI; SET k${index} 1; EXEC`,
  'PUBLISH, PUBSUB NUMSUB': (index) => `PUBLISH channel${index} hello; PUBSUB NUMSUB channel${index}`,
  'PING, SELECT, DBSIZE': () => 'PING; SELECT 0; DBSIZE',
  INFO: () => 'INFO',
};

export const commands: Scenario = {
  name: 'commands',
  async run({ factor, runOnBothServers }) {
    const size = Math.max(SMALL, scaleCount(LARGE, factor, SMALL));
    const small = await runOnBothServers((session) => measureCommands(session, SMALL));
    const large = await runOnBothServers((session) => measureCommands(session, size));
    const timings = Object.keys(OPERATIONS).flatMap((name, index) => {
      const target = createPeerTarget(`peer's growth x ${MAX_GROWTH}`, (own, peer) => {
        const peerGrowth = Math.max(1, peer / (small.peer?.micros[index] ?? peer));
        return own / small.own.micros[index] <= MAX_GROWTH * peerGrowth;
      });
      return [
        createRow(`${name}, among ${formatCount(SMALL)}`, 'µs', small, ({ micros }) => micros[index]),
        createRow(`${name}, among ${formatCount(size)}`, 'µs', large, ({ micros }) => micros[index], target),
      ];
    });
    return [...timings, createPingRow(large)];
  },
};

function parseBatch(lines: readonly string[]): Batch {
  return createBatch(lines.flatMap((line) => line.split('; ')).map((command) => formatCommand(command.split(' '))));
}

async function sendBatches({ server }: ScenarioSession, next: () => Batch | undefined, seconds: number) {
  return runLoad(server, [{ scanner: new ReplyScanner(ID_DEPTH.NONE), next }], seconds);
}

/** Creates `size` strings, sorted set members, pending entries, and entries in each of three streams. */
async function fillKeyspace(session: ScenarioSession, size: number): Promise<void> {
  const { client } = session;
  for (const key of ['s', 'q', 'capped'])
    await session.runLoadStep('adding', [createFiller(key, size, PAYLOAD_BYTES)], size);
  await client.call('XGROUP', 'CREATE', 's', 'g', '0');
  await client.call('XGROUP', 'CREATE', 'q', 'g', '$');
  let done = 0;
  const getNextBatch = () => {
    if (done === size) return undefined;
    const lines = createArray(SMALL, () => `SET k${++done} 1; ZADD z ${done} m${done}`);
    return parseBatch([...lines, `XREADGROUP GROUP g c0 COUNT ${SMALL} STREAMS s >`]);
  };
  await sendBatches(session, getNextBatch, 3600);
  expectCount('keys', await client.call<number>('DBSIZE'), size + 4);
}

async function measureCommands(session: ScenarioSession, size: number): Promise<{ micros: number[] }> {
  await fillKeyspace(session, size);
  const subscriber = new ControlClient(session.server.port);
  try {
    for (let first = 0; first < size; first += SMALL) {
      const channels = createArray(SMALL / 10, (index) => `quiet${first + index}`);
      // SUBSCRIBE replies once per channel.
      await subscriber.connection.send([{ ...encodeCommands([['SUBSCRIBE', ...channels]]), count: channels.length }]);
    }
    const micros = [];
    for (const [name, operation] of Object.entries(OPERATIONS)) {
      session.reportProgress(`${name} among ${formatCount(size)}`);
      micros.push(await measureMicrosPerCall(session, operation, size));
    }
    return { micros };
  } finally {
    subscriber.close();
  }
}

/** Returns the median microseconds per call of `operation`. The median ignores samples slowed by JIT compilation. */
async function measureMicrosPerCall(session: ScenarioSession, operation: Operation, size: number): Promise<number> {
  const samples = [];
  let call = 0;
  for (let sample = 0; sample < SAMPLES; sample++) {
    const batches = createArray(BATCHES_PER_SAMPLE, () =>
      parseBatch(createArray(PIPELINE, () => operation(1 + ((++call * 7919) % size), call, size))),
    );
    let sent = 0;
    const { seconds } = await sendBatches(session, () => batches[sent++], SAMPLE_SECONDS);
    samples.push((seconds * 1e6) / (Math.min(sent, BATCHES_PER_SAMPLE) * PIPELINE));
  }
  return computeMedian(samples);
}
