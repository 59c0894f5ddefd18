/** Prints progress to stderr: one overwritten line on a terminal, and otherwise one line per step. */
const { stderr } = process;
const ERASE_LINE = '\r\x1b[K';

/** Prints `step`, prefixed with the elapsed minutes and seconds. */
export function showProgress(step: string): void {
  const seconds = Math.floor(process.uptime());
  const text = `[${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}] ${step}`;
  stderr.write(stderr.isTTY ? ERASE_LINE + text.slice(0, (stderr.columns || 80) - 1) : `${text}\n`);
}

export function clearProgress(): void {
  if (stderr.isTTY) stderr.write(ERASE_LINE);
}
