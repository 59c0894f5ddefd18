import { expect, test } from 'vitest';
import { createSeededRandom } from '../../../src/base/random.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { createRange } from '../../support/entries.ts';
import { NO_SNAPSHOTS, repairAndStart } from './stores.ts';

const KEYS = ['a', 'b', 'c'];
const parseIdMs = (id: string) => Number.parseInt(id, 10);

test('after a bit flip, a zeroed sector or a truncation, every entry is either unchanged or reported', {
  timeout: 600_000,
}, async () => {
  const random = createSeededRandom(1);
  const source = await Simulation.start(NO_SNAPSHOTS);
  await source.callCommands([...KEYS.map((key) => ['XGROUP', 'CREATE', key, 'g', 0, 'MKSTREAM']), ['SAVE']]);
  const keysById: string[] = [];
  for (const _batch of createRange(1, 40)) {
    const keys = createRange(1, random.pickOne([1, 1, 2, 10, 150])).map(() => random.pickOne(KEYS));
    await source.callCommands([
      ['MULTI'],
      ...keys.map((key) => ['XADD', key, `${keysById.push(key)}-0`, 'v', key]),
      ['EXEC'],
    ]);
  }
  await source.stop();
  for (const attempt of createRange(1, 80)) {
    const simulation = new Simulation();
    simulation.disk.copyFrom(source.disk);
    const file = simulation.getFile(random.pickOne(simulation.listFileNames('.log').slice(1)));
    const offset = random.nextInt(file.size - 512);
    if (random.isOneIn(8)) file.resize(offset);
    else if (random.isOneIn(3)) file.flipBits(offset, 1 << random.nextInt(8));
    else file.write(new Uint8Array(512), offset - (offset % 512));
    const { report, simulation: copy } = await repairAndStart(simulation);
    const ranges = [
      ...report.lost.map(({ key, firstId, lastId }) => ({ key, first: parseIdMs(firstId), last: parseIdMs(lastId) })),
      ...report.maybeLost.map(({ key, afterId, beforeId }) => ({
        key,
        first: parseIdMs(afterId) + 1,
        last: beforeId ? parseIdMs(beforeId) - 1 : Number.POSITIVE_INFINITY,
      })),
    ];
    for (const key of KEYS) {
      const retained = new Set((await copy.call('XRANGE', key, '-', '+')).map(String));
      const ids = createRange(1, keysById.length).filter((id) => keysById[id - 1] === key);
      const missingIds = ids.filter((id) => !retained.delete(`${id}-0,v,${key}`));
      const unreportedIds = missingIds.filter(
        (id) => !ranges.some((run) => run.key === key && run.first <= id && id <= run.last),
      );
      const [reuseReply] = await copy.callCommands([['XADD', key, `${ids.at(-1)}-0`, 'v', 'again']]);
      expect({ unreportedIds, unexpectedEntries: [...retained], reuseReply }, `attempt ${attempt}`).toEqual({
        unreportedIds: [],
        unexpectedEntries: [],
        reuseReply: { error: expect.stringContaining('equal or smaller') },
      });
    }
  }
});
