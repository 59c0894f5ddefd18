import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ByteBuffer } from '../../../src/base/byte-buffer.ts';
import { DEFAULT_LIMITS } from '../../../src/base/limits.ts';
import { encodeCommand } from '../../../src/client/encoder.ts';
import { InputBuffer } from '../../../src/protocols/resp/input-buffer.ts';
import { ProtocolError } from '../../../src/protocols/resp/parser.ts';

const LIMITS = { ...DEFAULT_LIMITS, entryBytes: 200_000, argumentsPerCommand: 10_000, inlineBytes: 100 };
const RUNS = { seed: 1, numRuns: 400 };

/** A chunk size, and the maximum number of commands to parse after that chunk. */
type ReadStep = [bytes: number, commands: number];

/** Feeds an `InputBuffer` like a connection, through one buffer that is overwritten after each step. */
function parseInput(input: string, steps: ReadStep[] = [[input.length, 0]]) {
  const inputBuffer = new InputBuffer(LIMITS);
  const chunk = new ByteBuffer(0);
  const parsed: (string[] | string)[] = [];
  const parseCommands = (budget: number) => {
    for (let done = 0; done < budget && inputBuffer.hasUnparsedInput; done++) {
      const request = inputBuffer.next();
      if (!request) break;
      const { source, starts, ends, count } = request;
      parsed.push(starts.slice(0, count).map((start, index) => source.bytes.toString('latin1', start, ends[index])));
    }
    inputBuffer.retainUnreadBytes();
    chunk.bytes.fill('*');
  };
  try {
    for (let offset = 0, stepIndex = 0; offset < input.length; stepIndex++) {
      const [bytes, commands] = steps[stepIndex % steps.length];
      chunk.length = 0;
      chunk.appendText(input.slice(offset, offset + bytes));
      offset += bytes;
      inputBuffer.receiveChunk(chunk);
      parseCommands(commands);
    }
    parseCommands(Number.POSITIVE_INFINITY);
  } catch (error) {
    if (!(error instanceof ProtocolError)) throw error;
    parsed.push(error.message);
  }
  return parsed;
}

const encodeCommandText = (command: string[]) =>
  encodeCommand(command.map((arg) => Buffer.from(arg, 'latin1'))).toString('latin1');
const createStepsArbitrary = (min: number, max: number) =>
  fc.array(fc.tuple(fc.integer({ min, max }), fc.constantFrom(0, 0, 1, 2, 1000)), { minLength: 1 });
const argument = fc.string({ unit: fc.constantFrom(...'a1*$\r\n \0\xff'), maxLength: 14 });
const fragment = fc.oneof(
  fc.array(argument, { minLength: 1 }).map((command) => ({ text: encodeCommandText(command), commands: [command] })),
  fc.constant({ text: 'ECHO "a b" c\r\n', commands: [['ECHO', 'a b', 'c']] }),
  fc.constantFrom('\r\n', '\n', '*0\r\n', '*-1\r\n').map((text) => ({ text, commands: [] as string[][] })),
);

test('parses the same commands for any chunking and any backlog', async () => {
  const property = fc.property(
    fc.array(fragment, { maxLength: 20 }),
    createStepsArbitrary(1, 60),
    (fragments, steps) => {
      expect(parseInput(fragments.map(({ text }) => text).join(''), steps)).toEqual(
        fragments.flatMap(({ commands }) => commands),
      );
    },
  );
  await fc.assert(property, RUNS);
});

test('large commands survive a backlog of many blocks', async () => {
  const many = Array.from({ length: 5000 }, (_, index) => String(index));
  const commands = [['a'], many, ['b', many.join().repeat(8)], ['c'], many, ['d']];
  const input = commands.map(encodeCommandText).join('');
  const property = fc.property(createStepsArbitrary(500, 90_000), (steps) => {
    expect(JSON.stringify(parseInput(input, steps))).toBe(JSON.stringify(commands));
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
});

test('parses the same commands and error from corrupt input for any chunking', async () => {
  const junk = fc.oneof(argument, fc.constantFrom('"', '-', '0', 'x'.repeat(101)));
  const property = fc.property(
    fc.array(fragment),
    fc.nat(),
    junk,
    createStepsArbitrary(1, 20),
    (fragments, position, junk, steps) => {
      const original = fragments.map(({ text }) => text).join('');
      const offset = position % (original.length + 1);
      const input = original.slice(0, offset) + junk + original.slice(offset + 1);
      expect(parseInput(input, steps)).toEqual(parseInput(input));
    },
  );
  await fc.assert(property, RUNS);
});

test.each([
  ['*x\r\n', 'invalid multibulk length'],
  ['*01\r\n', 'invalid multibulk length'],
  ['*10001\r\n', 'invalid multibulk length'],
  ['*1\r\n:1\r\n', "expected '$', got ':'"],
  ['*1\r\n$-1\r\n', 'invalid bulk length'],
  ['*1\r\n$200001\r\n', 'invalid bulk length'],
  ['*1\r\n$1\r\nabc', 'expected CRLF after a bulk string'],
  ['POST / HTTP/1.1\r\n', 'received an HTTP request on the RESP port'],
  ['ECHO "a\r\n', 'unbalanced quotes in request'],
])('%j is rejected, after the commands before it', (input, message) => {
  expect(parseInput(`PING\r\n${input}`)).toEqual([['PING'], message]);
});

test('a line above the inline limit is rejected before it ends', () => {
  expect(parseInput('x'.repeat(101))).toEqual(['too big inline request']);
});
