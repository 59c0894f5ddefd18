import { Simulation } from '../../src/tools/simulator/simulation.ts';

const toRecord = (pairs) =>
  pairs && Object.fromEntries(pairs.flatMap((name, index) => (index % 2 ? [] : [[name, pairs[index + 1]]])));

/** Starts a simulated daemon with stream `s` and group `g`, and returns functions that run commands on them. */
export async function startBroker(options = {}) {
  const simulation = await Simulation.start(options);
  const runCommand = (line: string) => simulation.call(...line.split(' '));
  const parseEntryIds = (entries) => entries.map(([id]) => Number.parseInt(id, 10));
  await runCommand('XGROUP CREATE s g 0 MKSTREAM');
  return {
    simulation,
    runCommand,
    advanceTime: (ms: number) => simulation.clock.advanceTime(ms),
    addEntries: (...ids: number[]) => simulation.callCommands(ids.map((id) => ['XADD', 's', id, 'n', id])),
    listIds: async (key = 's') => parseEntryIds(await runCommand(`XRANGE ${key} - +`)),
    /** Runs XREADGROUP with the ID `>`, and returns the delivered IDs. */
    readGroup: async (options = '', reader = 'g c') =>
      parseEntryIds(
        (await runCommand(`XREADGROUP GROUP ${reader} ${options} STREAMS s >`.replace('  ', ' ')))?.[0][1] ?? [],
      ),
    /** Starts a blocked read. Its reply sets `ids` and `atMs` in the result. */
    async startBlockedRead(consumer = 'c', timeoutMs = 0) {
      const client = simulation.connect();
      const result = { ids: undefined, atMs: undefined, client };
      void client.send('XREADGROUP', 'GROUP', 'g', consumer, 'BLOCK', timeoutMs, 'STREAMS', 's', '>').then((reply) => {
        Object.assign(result, {
          ids: Array.isArray(reply) ? parseEntryIds(reply[0][1]) : reply,
          atMs: simulation.clock.nowMs(),
        });
      });
      await simulation.clock.advanceTime(2);
      return result;
    },
    async getInfo(key = 's') {
      const { retention, groups, ...fields } = toRecord(await runCommand(`MR.INFO ${key}`));
      const byName = groups.map(toRecord).map((group) => [group.name, { ...group, policy: toRecord(group.policy) }]);
      return { ...fields, retention: toRecord(retention), ...Object.fromEntries(byName) };
    },
    /** Restarts after a power failure of `downMs`. With `fromSnapshot`, saves a snapshot first. */
    async restartDaemon(fromSnapshot = false, downMs = 0) {
      if (fromSnapshot) await runCommand('SAVE');
      simulation.cutPower();
      await simulation.clock.advanceTime(downMs);
      await simulation.start();
    },
  };
}
