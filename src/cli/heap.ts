// Sizes V8's heap. V8 fixes the heap limit before any JavaScript runs, and aborts the process at that limit. A process
// that needs a larger heap therefore re-executes itself with execve(2), which keeps its PID and standard streams.
// Re-execution is not needed with default settings and data that fits the default heap.
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { MIB } from '../base/limits.ts';
import type { Configuration } from '../config/configuration.ts';
import type { Directive } from '../config/directive.ts';
import {
  computeHeapBytes,
  getMaxMemoryForHeap,
  getMaxMemoryForSystem,
  getOldGenerationLimitBytes,
  getSystemMemoryBytes,
} from '../config/machine.ts';

const LARGE_HEAP_BYTES = 256 * MIB;
const HEAP_CHECK_INTERVAL_MS = 10;
const MAX_RECOVERY_HEAP_SHARE = 0.7;
/**
 * The environment variable that passes piped configuration directives to the re-executed process, because a pipe cannot
 * be read twice.
 */
const PIPED_DIRECTIVES_VARIABLE = '_MILLRACE_PIPED_DIRECTIVES';

type PipedConfiguration = Pick<Configuration, 'pipedDirectives'>;

/**
 * Re-executes the process if `maxmemory` needs a larger heap. A standby gets a heap for all system memory, because it
 * must hold the writer's whole state.
 */
export function growHeapForSettings(configuration: Configuration): void {
  const { maxmemory, standby } = configuration.settings;
  const maxMemoryBytes = Math.min(maxmemory, getMaxMemoryForSystem());
  if (maxMemoryBytes > getMaxMemoryForHeap()) reexecuteProcess(computeHeapBytes(maxMemoryBytes), configuration);
  if (standby) growHeapToSystemMemory(configuration);
}

/** Re-executes the process unless its heap may already use all of the system's memory. */
export function growHeapToSystemMemory(configuration?: PipedConfiguration): void {
  const systemBytes = getSystemMemoryBytes();
  if (getHeapStatistics().heap_size_limit < systemBytes) reexecuteProcess(systemBytes, configuration);
}

/**
 * Waits for `recovery`, and re-executes the process with a larger heap if the heap fills, which happens if the data was
 * written under a larger `maxmemory`. Recovery is crash-safe, so it can be interrupted at any step. If `stopped` has
 * resolved when the heap fills, returns its value instead, because re-execution would lose the stop signal.
 */
export async function growHeapDuringRecovery<T>(
  recovery: Promise<T>,
  stopped: Promise<string>,
  configuration: PipedConfiguration,
): Promise<T | string> {
  const { promise: abandoned, resolve: abandon } = Promise.withResolvers<string>();
  let stopCause: string | undefined;
  void stopped.then((cause) => {
    stopCause = cause;
  });
  const maxUsedBytes = MAX_RECOVERY_HEAP_SHARE * getOldGenerationLimitBytes();
  using _timer = setInterval(() => {
    if (getHeapStatistics().used_heap_size <= maxUsedBytes) return;
    if (stopCause === undefined) growHeapToSystemMemory(configuration);
    else abandon(stopCause);
  }, HEAP_CHECK_INTERVAL_MS);
  return await Promise.race([recovery, abandoned]);
}

/**
 * Returns the directives in `PIPED_DIRECTIVES_VARIABLE`, and deletes that variable, because it may contain passwords.
 */
export function consumePipedDirectives(): Directive[] | undefined {
  const json = process.env[PIPED_DIRECTIVES_VARIABLE];
  delete process.env[PIPED_DIRECTIVES_VARIABLE];
  return json === undefined ? undefined : JSON.parse(json);
}

/**
 * Runs a full collection after a recovery that built a large heap. Otherwise V8 would finish its incremental marking in
 * long pauses while the first clients wait.
 */
export function collectRecoveryGarbage(): void {
  if (getHeapStatistics().used_heap_size < LARGE_HEAP_BYTES) return;
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
}

function reexecuteProcess(oldGenerationBytes: number, configuration: PipedConfiguration | undefined): void {
  const { execPath, execArgv, argv, env } = process;
  const heapFlag = `--max-old-space-size=${Math.ceil(oldGenerationBytes / MIB)}`;
  // This process was already started with `heapFlag` and ignored it, as under --max-old-space-size-percentage, so
  // re-executing would loop.
  if (execArgv.at(-1) === heapFlag) return;
  const directives = configuration?.pipedDirectives;
  const variables = directives ? { ...env, [PIPED_DIRECTIVES_VARIABLE]: JSON.stringify(directives) } : env;
  process.execve?.(execPath, [execPath, ...execArgv, heapFlag, ...argv.slice(1)], variables);
}
