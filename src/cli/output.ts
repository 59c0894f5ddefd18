export const EXIT = { passed: 0, failed: 1, couldNotRun: 2 } as const;

export function printLines(lines: readonly string[]): void {
  process.stdout.write(`${lines.join('\n')}\n`);
}

/** Prints progress or an error to stderr, so that stdout contains only the result. */
export function printDiagnostic(line: string): void {
  process.stderr.write(`${line}\n`);
}
