import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot, startDaemon } from './support/daemon.ts';
import { runProgram } from './support/program.ts';

/** Runs example `name` twice on one daemon, and returns the stdout of each run. */
async function runExampleTwice(name: string) {
  const daemon = await startDaemon();
  const command = [process.execPath, join(projectRoot, 'examples', name), `redis://127.0.0.1:${daemon.port}`];
  const outputs = [await runProgram(command), await runProgram(command)];
  const client = await daemon.connect();
  expect(await client.call('KEYS', '*')).toEqual(await client.call('KEYS', 'example:*'));
  return { outputs, client };
}

const extractCaptures = (output: string, pattern: RegExp) => Array.from(output.matchAll(pattern), ([, text]) => text);

test('delivers every reading to every subscriber, and retains it until all have acknowledged', async () => {
  const { outputs, client } = await runExampleTwice('sensors.js');
  for (const output of outputs) {
    expect(extractCaptures(output, /^(\w+) got 12 readings$/gm).sort()).toEqual(['alarm', 'archive', 'display']);
    expect(extractCaptures(output, /^boiler: (\d+)/gm)).toEqual(['71', '78', '93', '80']);
    expect(extractCaptures(output, /^ALARM: (\w+)/gm)).toEqual(['boiler']);
    expect(output).toContain('keeps 12 readings for the archive');
  }
  expect(await client.call('XLEN', 'example:readings')).toBe(0);
});

test('redelivers the tasks of crashed workers, and dead-letters the poison task', async () => {
  const { outputs, client } = await runExampleTwice('task-queue.js');
  for (const output of outputs) {
    // Delivery is at-least-once, so a slow worker's task may run twice.
    expect(new Set(extractCaptures(output, /finished (\w+)/g))).toEqual(
      new Set(['resize', 'invoice', 'email', 'backup']),
    );
    expect(output).toContain('worker-1 crashed');
    expect(extractCaptures(output, /crashed on (poison)/g)).toHaveLength(3);
    expect(output).toMatch(/^dead letter: task poison .* mr\.deliveries 3$/m);
  }
  expect(await client.call('XLEN', 'example:tasks')).toBe(0);
  const deadLetters = await client.call('XRANGE', 'example:tasks:dead', '-', '+');
  expect(deadLetters).toContainEqual([
    expect.any(String),
    expect.arrayContaining(['poison', 'example:tasks', 'workers']),
  ]);
});

test('the buffer drains every row once, in bounded batches', async () => {
  const { outputs, client } = await runExampleTwice('write-buffer.js');
  for (const output of outputs) {
    const batches = extractCaptures(output, /a batch of (\d+)/g).map(Number);
    expect(batches.reduce((sum, size) => sum + size)).toBe(500);
    expect(Math.max(...batches)).toBeLessThanOrEqual(100);
    expect(output).toContain('the database has 500 rows, and the buffer 0');
  }
  expect(await client.call('XLEN', 'example:buffer')).toBe(0);
});
