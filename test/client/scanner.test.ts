import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeValues } from '../../src/client/decoder.ts';
import { encodeBulkString } from '../../src/client/encoder.ts';
import { type RawReply, ReplyScanner } from '../../src/client/scanner.ts';

test('finds replies at any chunk size, and truncates them to whole groups within the limit', async () => {
  const itemLists = fc.array(fc.string({ unit: fc.constantFrom('\r', '\n', '*', '$', '-', '1') }));
  await fc.assert(
    fc.property(itemLists, fc.integer({ min: 1, max: 40 }), fc.nat(80), (items, step, bytes) => {
      const pairs = items.flatMap((item) => [item, item]);
      const wire = Buffer.from(
        `*${pairs.length}\r\n${pairs.map(encodeBulkString).join('')}*-1\r\n*2\r\n*0\r\n*1\r\n$-1\r\n:7\r\n`,
      );
      const scanner = new ReplyScanner();
      const frames: RawReply[] = [];
      for (let offset = 0; offset < wire.length; offset += step) {
        scanner.push(wire.subarray(offset, offset + step));
        for (let frame = scanner.next({ bytes, groupSize: 2 }); frame; frame = scanner.next({ bytes, groupSize: 2 }))
          frames.push(frame);
      }
      const isWithinLimit = (_: string, offset: number) =>
        offset < 2 ||
        pairs
          .slice(0, (offset | 1) + 1)
          .map(encodeBulkString)
          .join('').length <= bytes;
      const retained = pairs.filter(isWithinLimit);
      expect(frames.map((frame) => decodeValues(frame.bytes))).toEqual([retained, [null], [[], [null]], ['7']]);
      expect(frames[0].isTruncated).toBe(retained.length < pairs.length);
    }),
  );
});
