import { execFileSync } from 'node:child_process';
import { afterEach, expect, test, vi } from 'vitest';
import { growHeapDuringRecovery } from '../../src/cli/heap.ts';

vi.mock('node:v8', async (importOriginal) => ({
  ...(await importOriginal<typeof import('node:v8')>()),
  getHeapStatistics: () => ({ heap_size_limit: 2 ** 27, used_heap_size: 2 ** 27 }),
}));

afterEach(() => vi.restoreAllMocks());

test('a stop signal during a recovery that fills the heap is not lost to re-execution', async () => {
  const execve = vi.spyOn(process, 'execve').mockReturnValue(undefined as never);
  const recovery = new Promise<never>(() => undefined);
  expect(await growHeapDuringRecovery(recovery, Promise.resolve('SIGTERM'), { pipedDirectives: undefined })).toBe(
    'SIGTERM',
  );
  expect(execve).not.toHaveBeenCalled();
});

/** Returns whether the inspector is open after a SIGUSR1 that precedes `disableInspectorSignal`. */
function isInspectorOpenAfterEarlySignal(nodeOption: string): boolean {
  const script = `
    import { url } from 'node:inspector';
    import { setTimeout } from 'node:timers/promises';
    import { disableInspectorSignal } from '${new URL('../../src/cli/inspector.ts', import.meta.url)}';
    process.kill(process.pid, 'SIGUSR1');
    while (!url()) await setTimeout(5);
    disableInspectorSignal();
    process.stdout.write(String(url() !== undefined));`;
  const args = [nodeOption, '--input-type=module', '--eval', script];
  return execFileSync(process.execPath, args, { encoding: 'utf8', stdio: 'pipe', timeout: 10_000 }) === 'true';
}

test('an inspector that SIGUSR1 opened while modules were loading is closed', () => {
  expect(isInspectorOpenAfterEarlySignal('--inspect-port=0')).toBe(false);
});

test('an inspector that --inspect opened stays open', () => {
  expect(isInspectorOpenAfterEarlySignal('--inspect=0')).toBe(true);
});
