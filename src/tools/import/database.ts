import { Connection } from '../../client/connection.ts';
import type { ImportCheckpoint } from './checkpoint.ts';
import { ignoreCommandError, isCommandError, KeyRejectedError } from './errors.ts';
import { ABSENT } from './fingerprint.ts';
import { canCopy, importKey } from './key.ts';
import { KEYS_PER_SCAN, WORKER_COUNT } from './limits.ts';
import { formatKeyLabel, type ImportReport } from './report.ts';
import type { ServerInfo } from './server-info.ts';
import { listUnsupportedFeatures } from './stream/unsupported-features.ts';

export interface ImportContext {
  readonly source: ServerInfo;
  readonly target: ServerInfo;
  readonly checkpoint: ImportCheckpoint;
  readonly report: ImportReport;
  /** A SCAN pattern, as a byte string. */
  readonly match: string;
  readonly verifyAll?: boolean;
  readonly restoreDeleted?: boolean;
}

/** Copies one database, `WORKER_COUNT` keys at a time. */
export class DatabaseImport {
  private readonly context: ImportContext;
  private readonly sourceDatabase: number;
  private readonly targetDatabase: number;
  private readonly connections: Connection[] = [];

  constructor(context: ImportContext, sourceDatabase: number, targetDatabase: number) {
    this.context = context;
    this.sourceDatabase = sourceDatabase;
    this.targetDatabase = targetDatabase;
  }

  async copyAllKeys(): Promise<void> {
    try {
      const source = await this.openConnection(this.context.source, this.sourceDatabase);
      const keyNames = this.scanKeyNames(source);
      await Promise.all(Array.from({ length: WORKER_COUNT }, () => this.runWorker(source, keyNames)));
    } finally {
      for (const connection of this.connections) connection.close();
    }
  }

  private async openConnection({ address }: ServerInfo, database: number): Promise<Connection> {
    const connection = await Connection.open(address, database);
    this.connections.push(connection);
    return connection;
  }

  /** Yields each source key once, then each previously copied key that was deleted from the source. */
  private async *scanKeyNames(source: Connection): AsyncGenerator<string> {
    const { target, checkpoint, match } = this.context;
    const seen = new Set<string>();
    const isNew = (name: string) => seen.size < seen.add(name).size;
    const canHaveCopies = !checkpoint.isEmpty;
    for await (const name of scanKeys(source, match)) if (isNew(name)) yield name;
    if (!canHaveCopies) return;
    for await (const name of scanKeys(await this.openConnection(target, this.targetDatabase), match))
      if (checkpoint.get(this.getCheckpointKey(name)) && isNew(name)) yield name;
  }

  private getCheckpointKey(name: string): string {
    return `${this.sourceDatabase} ${this.targetDatabase} ${name}`;
  }

  private async runWorker(source: Connection, keyNames: AsyncIterable<string>): Promise<void> {
    const { report } = this.context;
    let target: Connection | undefined;
    for await (const name of keyNames) {
      target ??= await this.openConnection(this.context.target, this.targetDatabase);
      const addFailure = (reason: string) => report.addFailure(formatKeyLabel(this.sourceDatabase, name), reason);
      try {
        await this.copyKey(source, target, name);
      } catch (error) {
        if (error instanceof KeyRejectedError || isCommandError(error)) {
          addFailure(error.message);
        } else if (target.failure && error === target.failure && !source.failure) {
          // A server closes the connection on an oversized value. The import continues if reconnecting succeeds.
          target = await this.openConnection(this.context.target, this.targetDatabase);
          await target.call('DBSIZE');
          addFailure('the target closed the connection; a value may exceed its proto-max-bulk-len');
        } else throw error;
      }
    }
  }

  private async copyKey(source: Connection, target: Connection, name: string): Promise<void> {
    const { context } = this;
    const { report } = context;
    const label = formatKeyLabel(this.sourceDatabase, name);
    const { type, wasWritten, isInSync } = await importKey({
      ...context,
      source: { server: source, name },
      key: { server: target, name },
      checkpointKey: this.getCheckpointKey(name),
      targetHasXnack: context.target.hasOptionalCommand,
    });
    if (!isInSync) report.keys.changing++;
    else if (canCopy(type)) report.keys[wasWritten ? 'copied' : 'unchanged']++;
    else if (type === ABSENT.type) report.keys.removed += Number(wasWritten);
    else {
      report.keys.otherType++;
      report.addUnsupportedItem(label, `millrace does not support the type ${type}`);
    }
    if (type !== 'stream' || !context.source.hasOptionalCommand) return;
    const summary = await source.call('MR.INFO', name).catch(ignoreCommandError);
    for (const feature of listUnsupportedFeatures(summary ?? []))
      report.addUnsupportedItem(`the ${feature} of ${label}`, 'no standard command can copy them');
  }
}

async function* scanKeys(server: Connection, match: string): AsyncGenerator<string> {
  let cursor = '0';
  do {
    const reply = (await server.call('SCAN', cursor, 'MATCH', match, 'COUNT', KEYS_PER_SCAN)) as [string, string[]];
    cursor = reply[0];
    yield* reply[1];
  } while (cursor !== '0');
}
