import { expect, test } from 'vitest';
import { createCommandTable } from '../../src/commands/registry.ts';
import type { Protocol } from '../../src/execution/reply.ts';
import { Request } from '../../src/execution/request.ts';
import { ValueReply } from '../../src/execution/value-reply.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';

/** Runs the handlers of `lines` with a plain `CommandContext` and no session. Returns the reply values. */
async function runHandlers(protocol: Protocol, ...lines: string[]) {
  const { storage, limits, broker, clock } = (await Simulation.start()).services;
  const { store, capacity, log } = storage;
  const reply = new ValueReply(({ count }) => Array(count).fill('entry'));
  reply.protocol = protocol;
  const context = { store, database: 0, reply, limits, broker, capacity, log, clock, canBlock: false };
  const table = createCommandTable();
  for (const line of lines) {
    const request = Request.fromArgs(line.split(' '));
    table.resolveEntry(request).handler(request, context);
  }
  return reply.values;
}

test('data handlers build scalar, empty and nested values', async () => {
  const values = await runHandlers(
    2,
    'SET k 1',
    'INCR k',
    'MGET k missing',
    'KEYS x',
    'SCAN 0',
    'XADD s 1 f v',
    'XADD s 2 f v',
    'XREAD STREAMS s 0',
    'XREAD STREAMS s 2',
  );
  expect(values).toEqual([
    { ok: 'OK' },
    2,
    ['2', null],
    [],
    ['0', ['k']],
    '1-0',
    '2-0',
    [['s', ['entry', 'entry']]],
    null,
  ]);
});

test.for([
  [2, [['m', '1.5'], [['s', ['entry']]]]],
  [3, [[['m', { double: '1.5' }]], { map: ['s', ['entry']] }]],
] as const)('doubles and maps follow RESP%i', async ([protocol, expected]) => {
  const values = await runHandlers(
    protocol,
    'ZADD z 1.5 m',
    'XADD s 1 f v',
    'ZRANGE z 0 -1 WITHSCORES',
    'XREAD STREAMS s 0',
  );
  expect(values.slice(2)).toEqual(expected);
});
