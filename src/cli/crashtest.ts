import { randomInt } from 'node:crypto';
import { constants } from 'node:os';
import { fileURLToPath } from 'node:url';
import { getErrorMessage, isSystemError, OperatorError } from '../base/errors.ts';
import { runCrashtest } from '../tools/crashtest/crashtest.ts';
import type { FaultName } from '../tools/crashtest/faults/fault.ts';
import { formatJson, formatTable, stripControlCharacters } from '../tools/crashtest/report.ts';
import { quoteShellArgument } from '../tools/crashtest/server/command-line.ts';
import { EXIT, printDiagnostic, printLines } from './output.ts';

const INTERRUPT_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

interface Flags {
  readonly server?: string;
  readonly fault: FaultName;
  readonly rounds: number;
  readonly seed?: number;
  readonly timeout: number;
  readonly json?: boolean;
}

export async function runCrashtestCommand(flags: Flags): Promise<number> {
  const { server, fault, rounds, seed = randomInt(2 ** 32), timeout, json } = flags;
  const abortController = new AbortController();
  const { signal } = abortController;
  for (const name of INTERRUPT_SIGNALS) process.on(name, () => abortController.abort(name));
  // A closed pipe or terminal must not end the process before it has cleaned up.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => abortController.abort('SIGPIPE'));

  try {
    const target = server === undefined ? getDefaultTarget() : { server, command: server, env: process.env };
    const onProgress = (line: string) => printDiagnostic(`seed ${seed}, ${line}`);
    const timeoutMs = timeout * 1000;
    const report = await runCrashtest({ ...target, fault, rounds, seed, timeoutMs, signal, onProgress });
    const text = json ? formatJson(report) : formatTable(report);
    printLines([text]);
    return report.passed ? EXIT.passed : EXIT.failed;
  } catch (error) {
    if (signal.aborted && error === signal.reason) {
      printDiagnostic('millrace crashtest: interrupted');
      return 128 + constants.signals[signal.reason as NodeJS.Signals];
    }
    if (!(error instanceof OperatorError) && !isSystemError(error)) throw error;
    throw new OperatorError(stripControlCharacters(getErrorMessage(error)));
  }
}

/**
 * Returns a target that runs this build with `--compaction-delay 0`, because the default delay exceeds the duration of
 * a round. MILLRACE_* variables are removed, because they may name a production daemon's sockets and files.
 */
function getDefaultTarget() {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const program = [process.execPath, main].map(quoteShellArgument).join(' ');
  return {
    server: 'millrace',
    mustStartAfterFlip: true,
    command: `exec ${program} --port {port} --dir {dir} --compaction-delay 0`,
    env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('MILLRACE_'))),
  };
}
