import { expect, test } from 'vitest';
import { ByteBuffer } from '../../../src/base/byte-buffer.ts';
import { DEFAULT_LIMITS, KIB, MIB } from '../../../src/base/limits.ts';
import { encodeCommand } from '../../../src/client/encoder.ts';
import { InputBuffer } from '../../../src/protocols/resp/input-buffer.ts';

function feedBytes(inputBuffer: InputBuffer, bytes: Uint8Array) {
  const chunk = new ByteBuffer(0);
  chunk.appendBytes(bytes);
  inputBuffer.receiveChunk(chunk);
}

test("frees a large command's memory after it has run", () => {
  const inputBuffer = new InputBuffer(DEFAULT_LIMITS);
  const command = encodeCommand(['ECHO', 'v'.repeat(10 * MIB)]);
  const requests = [];
  for (let offset = 0; offset < command.length; offset += 64 * KIB) {
    feedBytes(inputBuffer, command.subarray(offset, offset + 64 * KIB));
    requests.push(inputBuffer.next(false));
    inputBuffer.retainUnreadBytes();
  }
  expect(requests.at(-1).source.capacity + inputBuffer.freeBytes).toBeLessThan(MIB);
});

test.each([
  ['*1\r\n$4\r\nPING\r\n', false, ['PING']],
  ['*2\r\n$4\r\nECHO\r\n$1', false, []],
  ['\r\n*1\r\n$1\r\nA\r\n*1', true, ['A']],
  ['A\r\nB\r\n', true, ['A', 'B']],
])('hasPipeline consumes no command from %j', (input, isPipeline, names) => {
  const inputBuffer = new InputBuffer(DEFAULT_LIMITS);
  feedBytes(inputBuffer, Buffer.from(input));
  expect(inputBuffer.hasPipeline()).toBe(isPipeline);
  inputBuffer.retainUnreadBytes();
  const found = [];
  for (let request = inputBuffer.next(false); request; request = inputBuffer.next(false))
    found.push(request.getText(0));
  expect(found).toEqual(names);
});
