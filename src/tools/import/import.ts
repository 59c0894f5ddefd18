// Copies keys between two servers with standard Redis commands.

import { OperatorError } from '../../base/errors.ts';
import { toBytes } from '../../base/text.ts';
import { parseAddress } from '../../client/address.ts';
import { ReplyError } from '../../client/connection.ts';
import { getDefaultCheckpointPath, ImportCheckpoint } from './checkpoint.ts';
import { DatabaseImport, type ImportContext } from './database.ts';
import { PROGRESS_INTERVAL_MS } from './limits.ts';
import { ImportReport, type Output } from './report.ts';
import { fetchServerInfo, isServerEmpty, type ServerInfo } from './server-info.ts';

export interface ImportOptions extends Output, Pick<ImportContext, 'verifyAll' | 'restoreDeleted'> {
  readonly from: string;
  readonly to: string;
  readonly sourcePassword?: string;
  readonly targetPassword?: string;
  readonly match?: string;
  readonly state?: string;
  readonly sameSource?: boolean;
  readonly clusterNode?: boolean;
  readonly skipUnsupported?: boolean;
}

/** Resolves to true if everything was copied, except what `skipUnsupported` allows. */
export function runImport(options: ImportOptions): Promise<boolean> {
  return copyServer(options).catch((error) => {
    throw error instanceof ReplyError ? new OperatorError(error.message) : error;
  });
}

async function copyServer(options: ImportOptions): Promise<boolean> {
  const from = parseAddress('source', options.from, options.sourcePassword);
  const to = parseAddress('target', options.to, options.targetPassword);
  const source = await fetchServerInfo(from, 'MR.INFO');
  const target = await fetchServerInfo(to, 'XNACK');
  validateServers(source, target, options);
  const checkpoint = await openCheckpoint(source, target, options);
  const report = new ImportReport(options, options.skipUnsupported);
  options.printStatus(`importing from ${from.label} to ${to.label}; state in ${checkpoint.path}`);
  const progressTimer = setInterval(() => report.printProgress(), PROGRESS_INTERVAL_MS);
  try {
    await copyDatabases({ ...options, source, target, checkpoint, report, match: toBytes(options.match ?? '*') });
  } catch (error) {
    options.printStatus('import stopped: fix the error and run it again to resume');
    throw error;
  } finally {
    clearInterval(progressTimer);
  }
  checkpoint.close();
  report.printResult();
  return report.isComplete;
}

function validateServers(source: ServerInfo, target: ServerInfo, { clusterNode }: ImportOptions): void {
  if (source.peer === target.peer || (source.runId && source.runId === target.runId))
    throw new OperatorError('the source and the target are the same server: pass a different server in --to');
  if (target.mode === 'cluster') throw new OperatorError('the target is a cluster, which import cannot write to');
  if (source.mode === 'cluster' && !clusterNode)
    throw new OperatorError('the source is one node of a cluster: import from each primary, with --cluster-node');
}

/**
 * Opens the checkpoint. Unless `sameSource` is set, throws if it has records and the source is empty or has another ID,
 * because a sync would then delete the target's copies.
 */
async function openCheckpoint(source: ServerInfo, target: ServerInfo, { state, sameSource }: ImportOptions) {
  const checkpoint = new ImportCheckpoint(state ?? getDefaultCheckpointPath(source.address, target.address));
  await checkpoint.load();
  const sourceId = source.runId ?? source.address.label;
  if (isServerEmpty(target)) checkpoint.clear();
  if (!checkpoint.isEmpty && !sameSource) {
    const mismatchReason = isServerEmpty(source)
      ? 'is empty now'
      : checkpoint.sourceId !== sourceId && 'has restarted, or is another server';
    if (mismatchReason)
      throw new OperatorError(
        `the source ${mismatchReason}. To sync the earlier copies with it, including deletions, add --same-source. ` +
          'To keep them unchanged, pass a new --state file',
      );
  }
  checkpoint.openForWriting(sourceId);
  return checkpoint;
}

async function copyDatabases(context: ImportContext): Promise<void> {
  const { source, target, report } = context;
  const [sourceDatabase, targetDatabase] = [source.address.database, target.address.database];
  const usedDatabases = [...source.keyCounts].filter(([, count]) => count > 0).map(([database]) => database);
  if (sourceDatabase === undefined && targetDatabase !== undefined && usedDatabases.some((index) => index !== 0))
    throw new OperatorError('--to specifies a database, so the source URL must also specify a database');
  if (sourceDatabase === undefined && source.keyCounts.size === 1 && source.mode !== 'cluster')
    report.notes.add('Only database 0 was read: the source has no other database, or its user may not SELECT.');
  const selectedDatabase = sourceDatabase ?? (targetDatabase === undefined ? undefined : 0);
  for (const database of sourceDatabase === undefined ? source.unreadableDatabases : [])
    report.addFailure(
      `database ${database}`,
      "INFO lists keys in this database, but the source's user could not SELECT it",
    );
  for (const from of selectedDatabase === undefined ? source.keyCounts.keys() : [selectedDatabase]) {
    const to = targetDatabase ?? from;
    const isUsed = usedDatabases.includes(from);
    if (!target.keyCounts.has(to)) {
      if (isUsed)
        report.addFailure(
          `database ${from}`,
          'the target has no such database; specify it in the source URL, and an existing database in --to',
        );
    } else if (isUsed || target.keyCounts.get(to)) await new DatabaseImport(context, from, to).copyAllKeys();
  }
}
