import { describe, expect, test } from 'vitest';
import { OperatorError } from '../../../src/base/errors.ts';
import { createSeededRandom } from '../../../src/base/random.ts';
import { isError } from '../../../src/client/decoder.ts';
import type { Argument } from '../../../src/client/encoder.ts';
import { Simulation } from '../../../src/tools/simulator/simulation.ts';
import { buildEntries, buildXadd, createRange, runInBatches } from '../../support/entries.ts';
import { FRAME_HEADER_BYTES, listFrames, PAGE_BYTES } from '../../support/frames.ts';

const SEGMENT = '0000000000000000.log';
const LIMITS = { segmentBytes: 1024 * 1024, segmentsPerSnapshot: Infinity };
const SCRUB_MS = 4000;

/** Runs each of `batches` as one transaction, and kills the daemon before it writes a marker. */
async function writeBatches(...batches: Argument[][][]) {
  const simulation = await Simulation.start({ limits: LIMITS });
  for (const commands of batches) await simulation.callCommands([['MULTI'], ...commands, ['EXEC']]);
  simulation.kill();
  return simulation;
}

function copySimulation(original: Simulation) {
  const simulation = new Simulation({ limits: LIMITS });
  simulation.disk.copyFrom(original.disk);
  return simulation;
}

const createAdds = (firstId: number, lastId: number) => createRange(firstId, lastId).map((id) => buildXadd('s', id));
const findText = (simulation: Simulation, text: string) => Buffer.from(simulation.getFile(SEGMENT).bytes).indexOf(text);
const findValue = (simulation: Simulation, id: number) => findText(simulation, `\n${id}.xxx`) + 1;

function overwriteBytes(simulation: Simulation, offset: number, bytes: Uint8Array = Buffer.from('GARBAGE')) {
  simulation.getFile(SEGMENT).write(bytes, offset);
  simulation.getFile(SEGMENT).sync();
}

/** Returns the IDs up to `lastId` whose read fails, and asserts that all other entries are intact. */
async function listUnreadableIds(simulation: Simulation, lastId: number) {
  const replies = await runInBatches(
    simulation,
    createRange(1, lastId).map((id) => ['XRANGE', 's', id, id]),
  );
  const unreadableIds = createRange(1, lastId).filter((id) => isError(replies[id - 1]));
  expect(replies.filter((reply) => !isError(reply)).flat()).toEqual(
    buildEntries(createRange(1, lastId).filter((id) => !unreadableIds.includes(id))),
  );
  return unreadableIds;
}

describe('corruption confined to payloads', () => {
  test.each([
    ['the first batch, which creates the stream', 1],
    ['a batch in the middle', 2],
    ['the last batch before a kill', 3],
  ])('of %s loses only that entry, across appends, scrubs and restarts', async (_name, id) => {
    const simulation = await writeBatches(createAdds(1, 1), createAdds(2, 2), createAdds(3, 3));
    overwriteBytes(simulation, findValue(simulation, id) + 10);
    for (const nextId of [4, 5, 6]) {
      await simulation.start();
      await simulation.call(...buildXadd('s', nextId));
      if (nextId > 4) await simulation.clock.advanceTime(SCRUB_MS);
      expect([await listUnreadableIds(simulation, nextId), simulation.storage.log.truncatedBytes]).toEqual([[id], 0]);
      simulation.kill();
    }
    expect(simulation.logLines).toContainEqual(
      expect.objectContaining({ fields: expect.objectContaining({ key: 's', firstId: `${id}-0`, count: 1 }) }),
    );
  });

  test.each([
    ['a few bytes', 2 * PAGE_BYTES + 700, Buffer.from('GARBAGE'), 1],
    ['a zeroed sector with a frame header', 2 * PAGE_BYTES, Buffer.alloc(512), 1],
    ['three pages of noise', 2 * PAGE_BYTES, createSeededRandom(1).nextBytes(3 * PAGE_BYTES), 3],
  ])('of a large batch (%s) loses only those pages', async (_name, offset, bytes, pageCount) => {
    const simulation = await writeBatches(createAdds(1, 100), createAdds(101, 101));
    overwriteBytes(simulation, offset, bytes);
    await simulation.start();
    expect(await simulation.getInfoField('damaged_pages')).toBe(String(pageCount));
    const { length } = await listUnreadableIds(simulation, 101);
    expect([length > 16 * pageCount, length < 20 * pageCount]).toEqual([true, true]);
  });

  test('of a large last batch before a kill does not truncate it', async () => {
    const simulation = await writeBatches(createAdds(1, 100));
    overwriteBytes(simulation, findValue(simulation, 30) + 10);
    await simulation.start();
    const unreadableIds = await listUnreadableIds(simulation, 100);
    expect([unreadableIds.includes(30), unreadableIds.length < 20]).toEqual([true, true]);
  });

  test('keeps an add whose stored ID is destroyed', async () => {
    const simulation = await writeBatches(createAdds(1, 1), createAdds(2, 2), createAdds(3, 3));
    overwriteBytes(simulation, listFrames(simulation, SEGMENT)[1].start + FRAME_HEADER_BYTES);
    await simulation.start();
    expect(await listUnreadableIds(simulation, 3)).toEqual([2]);
  });

  describe.each(['kill', 'stop'] as const)('of the last batch before a %s', (shutdown) => {
    const read = ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 2, 'STREAMS', 's', '>'];
    test.each<[string, Argument[][], unknown[]]>([
      ['a new stream', [buildXadd('new', 4)], [3, 1, 0]],
      ['a trim', [buildXadd('s', 4, 'MAXLEN', 2)], [2, 0, 0]],
      ['a delivery and an acknowledgement', [buildXadd('s', 4), read, ['XACK', 's', 'g', 1]], [4, 0, 1]],
    ])('keeps %s of the same frame', async (_name, commands, expectedCounts) => {
      const simulation = await Simulation.start({ limits: LIMITS });
      await simulation.callCommands([...createAdds(1, 3), ['XGROUP', 'CREATE', 's', 'g', 0]]);
      await simulation.callCommands([['MULTI'], ...commands, ['EXEC']]);
      await simulation[shutdown]();
      overwriteBytes(simulation, findValue(simulation, 4) + 10);
      await simulation.start();
      const lengths = [await simulation.call('XLEN', 's'), await simulation.call('XLEN', 'new')];
      expect([...lengths, (await simulation.call('XPENDING', 's', 'g'))[0]]).toEqual(expectedCounts);
      expect([await simulation.getInfoField('damaged_pages'), simulation.storage.log.truncatedBytes]).toEqual(['1', 0]);
    });
  });
});

test('a last write that is short by any byte count is truncated, or completed, and leaves no corrupt entry', async () => {
  const read = ['XREADGROUP', 'GROUP', 'g', 'c', 'STREAMS', 's', '>'];
  const original = await writeBatches(
    [buildXadd('s', 1), ['XGROUP', 'CREATE', 's', 'g', 0], read],
    [buildXadd('s', 2), read],
  );
  const { effectsStart, end } = listFrames(original, SEGMENT)[1];
  for (let offset = effectsStart - 4; offset < end; offset++) {
    const simulation = copySimulation(original);
    overwriteBytes(simulation, offset, Buffer.alloc(end - offset));
    await simulation.start();
    const isTruncated = simulation.storage.log.truncatedBytes > 0;
    expect(await simulation.call('XRANGE', 's', '-', '+')).toEqual(buildEntries(isTruncated ? [1] : [1, 2]));
  }
});

test.each<[string, Argument[], Argument[], unknown]>([
  ['a string', ['SET', 'k', 'v'], ['GET', 'k'], 'v'],
  ['a key deletion', ['DEL', 's'], ['EXISTS', 's'], 0],
  ['an expiry', ['PEXPIREAT', 's', 4e12], ['PEXPIRETIME', 's'], 4e12],
  ['a group deletion', ['XGROUP', 'DESTROY', 's', 'g'], ['XINFO', 'GROUPS', 's'], []],
  ['a name that is not UTF-8', ['XADD', Buffer.of(0xff), 1, 'f', 'v'], ['XLEN', Buffer.of(0xff)], 1],
])('corrupt payloads do not lose %s in the same frame', async (_name, command, query, expected) => {
  const setup = [...createAdds(1, 3), ['XGROUP', 'CREATE', 's', 'g', 0]];
  const original = await writeBatches(setup, [buildXadd('s', 4), command], [buildXadd('t', 5)]);
  for (const offset of [findValue(original, 4) + 10, listFrames(original, SEGMENT)[1].start + FRAME_HEADER_BYTES]) {
    const simulation = copySimulation(original);
    overwriteBytes(simulation, offset);
    await simulation.start();
    expect([await simulation.call(...query), await simulation.call('XLEN', 't')]).toEqual([expected, 1]);
  }
});

describe('corruption that may have changed effects fails startup', () => {
  test('in a page that contained the end of one batch and the start of the next', async () => {
    const simulation = await writeBatches(createAdds(1, 20), createAdds(21, 60), createAdds(61, 61));
    overwriteBytes(simulation, 2 * PAGE_BYTES, Buffer.alloc(PAGE_BYTES));
    await expect(simulation.start()).rejects.toThrow(`${SEGMENT} is corrupt at offset ${2 * PAGE_BYTES}`);
  });

  test('in any one, two or five bytes of the effects of an add and a trim', async () => {
    const original = await writeBatches(
      [...createAdds(1, 3), buildXadd('t', 1)],
      [buildXadd('s', 4, 'MAXLEN', 3)],
      createAdds(5, 5),
    );
    const { effectsStart, end } = listFrames(original, SEGMENT)[1];
    // XOR with 3 changes the key number of stream `s` to that of `t`, or the trimmed ID to another entry's ID.
    for (const masks of [[3], [3, 1], [0x55, 0x13, 0x07, 0x21, 0x44]]) {
      for (let offset = effectsStart; offset + masks.length <= end; offset++) {
        const simulation = copySimulation(original);
        for (const [index, mask] of masks.entries()) simulation.getFile(SEGMENT).flipBits(offset + index, mask);
        await expect(simulation.start(), `${masks} at offset ${offset}`).rejects.toBeInstanceOf(OperatorError);
      }
    }
  });
});
