import { isUtf8 } from 'node:buffer';

export interface Output {
  /** Prints to stdout. */
  readonly printLine: (line: string) => void;
  /** Prints to stderr. */
  readonly printStatus: (line: string) => void;
}

/** Quotes `name` in redis-cli syntax, with control characters escaped. */
export function formatKeyLabel(database: number, name: string): string {
  const bytes = Buffer.from(name, 'latin1');
  const [text, unsafe] = isUtf8(bytes) ? [bytes.toString(), /[\p{C}"\\]/gu] : [name, /[^ -~]|["\\]/g];
  const escapeHex = (char: string) =>
    Buffer.from(char, text === name ? 'latin1' : 'utf8')
      .toString('hex')
      .replace(/../g, '\\x$&');
  return `"${text.replace(unsafe, escapeHex)}"${database === 0 ? '' : ` in database ${database}`}`;
}

function formatCount(count: number, singular: string, plural = `${singular}s`): string {
  return `${count.toLocaleString('en-US')} ${count === 1 ? singular : plural}`;
}

/** Prints each failure immediately, and stores only counts. */
export class ImportReport {
  readonly keys = { copied: 0, unchanged: 0, removed: 0, changing: 0, otherType: 0 };
  private failureCount = 0;
  private unsupportedCount = 0;
  private readonly skipsUnsupported: boolean;
  entryCount = 0;
  private readonly output: Output;
  readonly notes = new Set<string>();
  private readonly startedAtMs = performance.now();

  constructor(output: Output, skipsUnsupported = false) {
    this.skipsUnsupported = skipsUnsupported;
    this.output = output;
  }

  /** An unsupported item makes the import incomplete unless `skipsUnsupported` is set. */
  addUnsupportedItem(subject: string, reason: string): void {
    this.unsupportedCount++;
    this.output.printLine(`${this.skipsUnsupported ? 'skipped' : 'NOT COPIED'} ${subject}: ${reason}`);
  }

  get isComplete(): boolean {
    return !this.hasUncopiedData && this.keys.changing === 0;
  }

  private get hasUncopiedData(): boolean {
    return this.failureCount > 0 || (!this.skipsUnsupported && this.unsupportedCount > 0);
  }

  addFailure(subject: string, reason: string): void {
    this.failureCount++;
    this.output.printLine(`NOT COPIED ${subject}: ${reason}`);
  }

  printProgress(): void {
    const keys = Object.values(this.keys).reduce((sum, count) => sum + count, this.failureCount);
    const rate = Math.round(this.entryCount / this.elapsedSeconds).toLocaleString('en-US');
    this.output.printStatus(
      `${formatCount(keys, 'key')} done, ${formatCount(this.entryCount, 'entry', 'entries')} copied, ${rate}/s`,
    );
  }

  printResult(): void {
    const { copied, unchanged, removed, changing, otherType } = this.keys;
    const lines = [
      ...this.notes,
      `Copied ${formatCount(this.entryCount, 'entry', 'entries')} in ${this.elapsedSeconds.toFixed(1)} s. Keys: ` +
        `${copied + changing} written, ${unchanged} unchanged, ${removed} removed, ` +
        `${otherType} of other types, ${this.failureCount} not copied.`,
    ];
    if (changing > 0)
      lines.push(`${formatCount(changing, 'key')} kept changing on the source. Stop its clients, and run this again.`);
    if (this.unsupportedCount > 0 && !this.skipsUnsupported)
      lines.push('To leave unsupported key types, rules and scheduled entries on the source, add --skip-unsupported.');
    if (this.hasUncopiedData) lines.push('The import is INCOMPLETE: see the keys listed above.');
    else if (Object.values(this.keys).every((count) => count === 0)) lines.push('The source has NO KEY to copy.');
    else if (changing === 0) lines.push('Verified: each copy matched the source when it was compared.');
    for (const line of lines) this.output.printLine(line);
  }

  private get elapsedSeconds(): number {
    return (performance.now() - this.startedAtMs) / 1000;
  }
}
