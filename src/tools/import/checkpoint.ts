// Records which target keys this import wrote, as JSON lines. A key's last line lists its allowed fingerprints: the old
// and new fingerprints before a transaction, and only the new fingerprint after it. Lines are not synced. If a line is
// lost, the key's fingerprint does not match, so the key is rejected and never overwritten.
import { createHash } from 'node:crypto';
import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { OperatorError } from '../../base/errors.ts';
import { tryLock } from '../../base/file-lock.ts';
import { createRecordCodec } from '../../base/record-codec.ts';
import type { Address } from '../../client/address.ts';

const FILE_HEADER = 'millrace import 1, from ';

export interface CheckpointRecord {
  readonly fingerprints: readonly string[];
  /** Stream entries up to this ID were read back from the target and matched. */
  readonly verifiedId?: string;
}

const LINE_CODEC = createRecordCodec<{ key: string; record?: CheckpointRecord }>({
  key: 'key',
  record: ['note', createRecordCodec<CheckpointRecord>({ fingerprints: 'fingerprints', verifiedId: 'verifiedId' })],
});

export function getDefaultCheckpointPath(source: Address, target: Address): string {
  const pair = `${source.label} ${target.label}`.replace(/(^| )localhost:/g, '$1127.0.0.1:');
  const name = createHash('sha256').update(pair).digest('hex').slice(0, 16);
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'millrace', `import-${name}`);
}

export class ImportCheckpoint {
  readonly path: string;
  /** The source's `run_id`, or its address if INFO is denied. */
  sourceId?: string;
  private readonly records = new Map<string, CheckpointRecord>();
  private fd = -1;

  constructor(path: string) {
    this.path = path;
  }

  /** Reads the file, and locks it until the process exits. */
  async load(): Promise<void> {
    const { path } = this;
    mkdirSync(dirname(path), { recursive: true });
    if (!tryLock(openSync(`${path}.lock`, 'a', 0o600))) throw new OperatorError(`another import is using ${path}`);
    if (existsSync(path)) for await (const line of (await open(path)).readLines()) this.replayLine(line);
  }

  get isEmpty(): boolean {
    return this.records.size === 0;
  }

  clear(): void {
    this.records.clear();
  }

  /** Rewrites the file with one line per key, and keeps it open for appending. */
  openForWriting(sourceId: string): void {
    const temporaryPath = `${this.path}.new`;
    this.fd = openSync(temporaryPath, 'w', 0o600);
    writeFileSync(this.fd, `${FILE_HEADER}${sourceId}\n`);
    for (const [key, record] of this.records) this.appendRecord(key, record);
    fsyncSync(this.fd);
    renameSync(temporaryPath, this.path);
  }

  get(key: string): CheckpointRecord | undefined {
    return this.records.get(key);
  }

  set(key: string, record: CheckpointRecord | undefined): void {
    this.appendRecord(key, record);
    this.updateRecord(key, record);
  }

  close(): void {
    fsyncSync(this.fd);
    closeSync(this.fd);
  }

  private appendRecord(key: string, record: CheckpointRecord | undefined): void {
    writeFileSync(this.fd, `${JSON.stringify(LINE_CODEC.encode({ key, record }))}\n`);
  }

  private updateRecord(key: string, record: CheckpointRecord | undefined): void {
    if (record) this.records.set(key, record);
    else this.records.delete(key);
  }

  private replayLine(line: string): void {
    if (this.sourceId === undefined) {
      if (!line.startsWith(FILE_HEADER)) throw new OperatorError(`${this.path} is not an import state file`);
      this.sourceId = line.slice(FILE_HEADER.length);
      return;
    }
    try {
      const { key, record } = LINE_CODEC.decode(JSON.parse(line));
      this.updateRecord(key, record);
    } catch {
      // Ignore a torn line: its transaction was never sent.
    }
  }
}
