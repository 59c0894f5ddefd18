import { type ImportOptions, runImport } from '../tools/import/import.ts';
import { EXIT, printDiagnostic, printLines } from './output.ts';

type Flags = Omit<ImportOptions, 'from' | 'printLine' | 'printStatus'>;

export async function runImportCommand(from: string, flags: Flags): Promise<number> {
  // Overwrites the command line that ps shows, because a URL may contain a password.
  process.title = 'millrace import';
  const { MILLRACE_SOURCE_PASSWORD: sourcePassword, MILLRACE_TARGET_PASSWORD: targetPassword } = process.env;
  const output = { printLine: (line: string) => printLines([line]), printStatus: printDiagnostic };
  return (await runImport({ ...flags, from, sourcePassword, targetPassword, ...output })) ? EXIT.passed : EXIT.failed;
}
