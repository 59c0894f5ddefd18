// The arguments and help text of each subcommand. A subcommand's implementation is imported only when that subcommand
// runs.
import { Command, InvalidArgumentError, Option, type OutputConfiguration } from 'commander';
import { redactCredentials } from '../base/text.ts';
import { FSYNC_POLICIES } from '../log/options.ts';
import { FAULT_NAMES } from '../tools/crashtest/faults/fault.ts';
import { growHeapToSystemMemory } from './heap.ts';
import { EXIT } from './output.ts';
import type { ToolName } from './run-tool.ts';

const JSON_OPTION = ['--json', 'print the report as JSON'] as const;
const LOCAL_URL = 'redis://127.0.0.1:6379';
const MAX_SIMULATION_SEED = 2 ** 30;
const REDACTING_OUTPUT: OutputConfiguration = { outputError: (text, write) => write(redactCredentials(text)) };

function createToolCommand(name: ToolName): Command {
  return new Command(name)
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : EXIT.couldNotRun))
    .action(async (...args) => (await import('./run-tool.ts')).runTool(name, args));
}

/**
 * Creates a subcommand that raises the heap limit first, because it loads a data directory written under an unknown
 * `maxmemory`.
 */
function createAdminCommand(name: ToolName): Command {
  return createToolCommand(name)
    .hook('preAction', () => growHeapToSystemMemory())
    .addHelpText('after', '\nExits 0 if nothing is corrupt, 1 if something is, and 2 if it could not run.');
}

function createIntegerParser(min: number, max: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected an integer from ${min} to ${max}.`);
  };
}

export const SUBCOMMANDS = [
  createAdminCommand('check')
    .description('verify a data directory without modifying it, and report the data lost to corruption')
    .argument('<directory>', 'a data directory that no daemon is serving, or a backup')
    .option('--repair', 'copy all recoverable data into a new directory; exits 0 on completion')
    .option('--to <directory>', 'the output of --repair: a new or empty directory')
    .option(...JSON_OPTION),
  createAdminCommand('dump')
    .description("print a data directory's records as JSON lines")
    .argument('<directory>', 'a data directory, or a backup')
    .option('--key <name>', 'only the records of this key'),
  createAdminCommand('backup')
    .description('make a consistent, verified copy of a data directory, online or offline')
    .argument('<directory>', 'the data directory')
    .requiredOption('--to <directory>', 'a new or empty directory')
    .option(...JSON_OPTION),
  createAdminCommand('restore')
    .description('restore and verify a backup or an archive; never overwrites data')
    .argument('<source>', 'a backup directory, or s3://bucket/prefix')
    .requiredOption('--dir <directory>', 'the data directory to create: new or empty')
    .addOption(
      new Option('--archive-endpoint <url>', "the object store's URL (default: Amazon S3)").env(
        'MILLRACE_ARCHIVE_ENDPOINT',
      ),
    )
    .option(...JSON_OPTION),

  createToolCommand('promote')
    .description("make a standby the archive's writer, and fence the previous writer")
    .argument('[standby]', 'redis[s]://[[user]:password@]host[:port]', LOCAL_URL)
    .configureOutput(REDACTING_OUTPUT)
    .addHelpText(
      'after',
      '\nThe password can be set in MILLRACE_REQUIREPASS.\nExits 0 once it is the writer, and otherwise 2.',
    ),

  createToolCommand('import')
    .description('copy from a live Redis, Valkey or millrace without modifying it; run it again to catch up')
    .argument('<source>', 'redis[s]://[[user]:password@]host[:port][/database]; without a database, all of them')
    .option('--to <url>', 'the target, in the same form', LOCAL_URL)
    .option('--match <pattern>', 'only the keys that match, as in SCAN')
    .option('--skip-unsupported', 'exit 0 even if other key types, rules or scheduled entries are skipped')
    .option('--state <file>', 'the file that records the copied keys (default: in ~/.local/state/millrace)')
    .option('--verify-all', 'compare again the entries that earlier runs verified')
    .option('--restore-deleted', 'copy again the keys whose copies were deleted on the target')
    .option('--same-source', 'continue even if the source has restarted or is empty')
    .option('--cluster-node', "copy only this cluster node's keys")
    .configureOutput(REDACTING_OUTPUT)
    .addHelpText(
      'after',
      '\nPasswords can be set in MILLRACE_SOURCE_PASSWORD and MILLRACE_TARGET_PASSWORD.' +
        '\nExits 0 if it copied everything, 1 if it skipped something, and 2 if it could not run or finish.',
    ),

  createToolCommand('simulate')
    .description('run the daemon on a simulated disk with injected faults, and verify each recovery')
    .option('--seed <number>', 'the first seed; runs are deterministic', createIntegerParser(0, MAX_SIMULATION_SEED), 1)
    .option('--seeds <count>', 'the number of seeds to run', createIntegerParser(1, MAX_SIMULATION_SEED), 100)
    .addOption(
      new Option('--appendfsync <policy>', 'the fsync policy (default: chosen by each seed)').choices(FSYNC_POLICIES),
    )
    .option('--archive', 'give every seed an archive, a standby and failovers (default: every tenth seed)')
    .option('--trace', 'print every command, reply, disk call and fault')
    .addOption(
      new Option('--sweep', 'crash a small workload at every step, and flip every byte of its files').conflicts([
        'seeds',
        'appendfsync',
        'archive',
        'trace',
      ]),
    )
    .addHelpText('after', '\nExits 0 with no violation, 1 with one, and 2 if it could not run.'),

  createToolCommand('crashtest')
    .description('crash a stream server under load, and verify that no acknowledged write is lost')
    .option('--server <command>', 'a shell command that starts it, with {port} and {dir} (default: this millrace)')
    .addOption(new Option('--fault <kind>', 'power and full need root on Linux').choices(FAULT_NAMES).default('kill'))
    .option('--rounds <count>', 'the number of faults to inject', createIntegerParser(1, 1_000_000), 20)
    .option('--seed <number>', "seeds the test's random choices (default: random)", createIntegerParser(0, 2 ** 32 - 1))
    .option(
      '--timeout <seconds>',
      'the timeout for the server to start, reply or stop',
      createIntegerParser(1, 86_400),
      30,
    )
    .option(...JSON_OPTION)
    .addHelpText('after', '\nExits 0 with no violation, 1 with any, and 2 if the test could not run.'),
];
