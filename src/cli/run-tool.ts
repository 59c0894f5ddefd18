// The entry point of the command-line tools, which rolldown.config.js bundles separately from the daemon.
import { getErrorMessage, isSystemError, OperatorError } from '../base/errors.ts';
import { EXIT, printDiagnostic } from './output.ts';

/** Each tool takes commander's arguments and then its options, and resolves to the exit code. */
const TOOL_LOADERS = {
  check: async () => (await import('./admin.ts')).checkDirectory,
  dump: async () => (await import('./admin.ts')).dumpDirectory,
  backup: async () => (await import('./admin.ts')).backupDirectory,
  restore: async () => (await import('./admin.ts')).restoreDirectory,
  promote: async () => (await import('./promote.ts')).promoteStandby,
  import: async () => (await import('./import.ts')).runImportCommand,
  simulate: async () => (await import('./simulate.ts')).runSimulateCommand,
  crashtest: async () => (await import('./crashtest.ts')).runCrashtestCommand,
};

export type ToolName = keyof typeof TOOL_LOADERS;

/** Runs the tool `name`, and exits the process with its exit code. */
export async function runTool(name: ToolName, args: unknown[]): Promise<void> {
  const tool: (...args: never[]) => Promise<number> = await TOOL_LOADERS[name]();
  const exitCode = await tool(...(args as never[])).catch((error) => {
    if (error instanceof OperatorError || isSystemError(error))
      printDiagnostic(`millrace ${name}: ${getErrorMessage(error)}`);
    else console.error(error);
    return EXIT.couldNotRun;
  });
  // Flushes stdout first, because exiting discards output that a slow pipe has not read.
  process.stdout.write('', () => process.exit(exitCode));
}
