import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createArchiveContext } from '../archive/archive-context.ts';
import { connectToObjectStore } from '../archive/connect.ts';
import { DirectoryRecord } from '../archive/directory-record.ts';
import { openWithEvictedFiles } from '../archive/inspect.ts';
import { formatArchiveFlags } from '../archive/object-store.ts';
import { type RestoreResult, restoreArchive } from '../archive/restore.ts';
import { systemClock as clock } from '../base/clock.ts';
import { getErrorCode, getErrorMessage, OperatorError } from '../base/errors.ts';
import { KIB } from '../base/limits.ts';
import type { Logger } from '../base/logger.ts';
import { type Codec, createRecordCodec } from '../base/record-codec.ts';
import { toBytes } from '../base/text.ts';
import { MACHINE_LIMITS } from '../config/settings.ts';
import { ARCHIVE_URL, ENDPOINT, InvalidValueError, type ValueKind } from '../config/values.ts';
import type { Disk } from '../disk/disk.ts';
import { RealDisk } from '../disk/real-disk.ts';
import { copyStore } from '../tools/admin/backup.ts';
import { dumpStore } from '../tools/admin/dump.ts';
import { listSegments } from '../tools/admin/log-scan.ts';
import { populateNewDirectory, requireEmptyDirectory } from '../tools/admin/new-directory.ts';
import { formatRepairReport, repairStore } from '../tools/admin/repair.ts';
import { type CheckReport, checkStore, formatCount, formatReport, formatSection } from '../tools/admin/report.ts';
import { REPAIR_REPORT_CODEC, REPORT_CODEC } from '../tools/admin/report-json.ts';
import { EXIT, printDiagnostic, printLines } from './output.ts';

const OUTPUT_CHUNK_BYTES = 64 * KIB;

export const RESTORED_CODEC = createRecordCodec<RestoreResult>({
  keys: 'keys',
  entries: 'entries',
  fetchedBytes: 'fetchedBytes',
  evictedBytes: 'evictedBytes',
  lostObjects: 'lostObjects',
});

function printLogMessage(fields: unknown, message?: string): void {
  const { percent, cause } = fields as { percent?: number; cause?: string };
  printDiagnostic(`${message ?? fields}${percent === undefined ? '' : `: ${percent}%`}${cause ? `: ${cause}` : ''}`);
}

const logger: Logger = { debug() {}, info: printLogMessage, warn: printLogMessage, error: printLogMessage };
const options = { clock, logger, limits: MACHINE_LIMITS };

interface Flags {
  readonly repair?: boolean;
  readonly to?: string;
  readonly archiveEndpoint?: string;
  readonly json?: boolean;
}

/** Checks that `path` is empty before locking it, so that no lock file is created in a non-empty directory. */
async function withNewDirectory<T>(path: string, useDisk: (disk: RealDisk) => Promise<T>): Promise<T> {
  if (existsSync(path)) {
    const { disk } = await RealDisk.openReadOnly(path);
    await requireEmptyDirectory(disk).finally(() => disk.releaseLock());
  }
  const disk = await RealDisk.openExclusive(path);
  return useDisk(disk).finally(() => disk.releaseLock());
}

/** Opens `directory` read-only, including the files that were evicted to its archive. */
async function inspectDirectory(directory: string): Promise<{ disk: Disk; isServed: boolean }> {
  const { disk, isServed } = await RealDisk.openReadOnly(directory);
  return { disk: await openWithEvictedFiles(disk, connectToObjectStore, options), isServed };
}

function printJson(report: unknown): void {
  printLines([JSON.stringify(report, null, 2)]);
}

function printReport<R extends CheckReport>(report: R, codec: Codec<R>, asJson = false, ...footerLines: string[]) {
  if (asJson) printJson(codec.encode(report));
  else printLines([...formatReport(report), '', ...footerLines]);
}

export async function checkDirectory(
  directory: string,
  { repair: isRepair = false, to, json }: Flags,
): Promise<number> {
  if (isRepair !== (to !== undefined))
    throw new OperatorError('--repair and --to must be used together: a repair never modifies the source directory');
  const { disk, isServed } = await inspectDirectory(directory);
  if (isServed)
    throw new OperatorError(
      `a daemon is serving ${disk.getPath('')}: stop it, or run millrace backup, which verifies its copy`,
    );
  if (to !== undefined) return repairDirectory(disk, to, json);
  const report = await checkStore(disk, options);
  const verdict = report.wouldStart
    ? 'The daemon would start, and serve all intact data.'
    : 'The daemon would refuse to start.';
  const hint = `To copy the recoverable data: millrace check ${JSON.stringify(directory)} --repair --to NEW-DIRECTORY`;
  const intactVerdict = report.isCorrupt
    ? 'Nothing is lost. The daemon corrects a flipped bit, and rebuilds a repairable page, when it reads or scrubs it.'
    : 'No corruption found.';
  const needsRepair = report.findings.some(({ kind }) => kind === 'damage');
  printReport(report, REPORT_CODEC, json, ...(needsRepair ? [verdict, hint] : [intactVerdict]));
  return report.isCorrupt ? EXIT.failed : EXIT.passed;
}

async function repairDirectory(source: Disk, to: string, json: boolean | undefined): Promise<number> {
  const onFailure = (error: unknown): never => {
    printDiagnostic(`millrace check: could not write to ${to}, which is left incomplete: ${getErrorMessage(error)}`);
    process.exit(EXIT.couldNotRun);
  };
  const report = await withNewDirectory(to, (target) =>
    repairStore(source, target, { ...options, randomBytes, onFailure }),
  );
  printReport(report, REPAIR_REPORT_CODEC, json, ...formatRepairReport(report, to));
  return EXIT.passed;
}

export async function backupDirectory(from: string, { to, json }: { to: string; json?: boolean }): Promise<number> {
  const { disk, isServed } = await inspectDirectory(from);
  await listSegments(disk);
  const report = await withNewDirectory(to, (target) => copyStore(disk, isServed, target, options));
  const verdict = report.isCorrupt
    ? `The copy is CORRUPT, as listed above. Check ${from} too.`
    : 'The copy is verified.';
  printReport(report, REPORT_CODEC, json, verdict);
  return report.isCorrupt ? EXIT.failed : EXIT.passed;
}

export async function restoreDirectory(
  from: string,
  { dir, archiveEndpoint = '', json }: Flags & { dir: string },
): Promise<number> {
  if (!/^s3:/i.test(from)) return backupDirectory(from, { to: dir, json });
  const location = {
    url: parseOption('the source', ARCHIVE_URL, from),
    endpoint: parseOption('--archive-endpoint', ENDPOINT, archiveEndpoint),
  };
  const objectStore = await connectToObjectStore(location);
  const restored = await withNewDirectory(dir, (directory) =>
    populateNewDirectory(directory, async (disk) =>
      restoreArchive(await createArchiveContext(disk, location, objectStore, { ...options, randomBytes })),
    ),
  );
  const { keys, entries, fetchedBytes, evictedBytes, lostObjects } = restored;
  const lines = [
    `${dir}: ${formatCount(keys, 'key')} and ${formatCount(entries, 'entry', 'entries')}. Fetched and verified ${fetchedBytes} bytes, and left ${evictedBytes} in the archive.`,
    ...formatSection('LOST from the object store, with any entries in them', lostObjects),
    `To serve it, as the archive's writer: millrace --dir ${JSON.stringify(dir)} ${formatArchiveFlags(location)}`,
  ];
  if (json) printJson(RESTORED_CODEC.encode(restored));
  else printLines(lines);
  return lostObjects.length > 0 ? EXIT.failed : EXIT.passed;
}

function parseOption(optionName: string, kind: ValueKind<string>, text: string): string {
  try {
    return kind.parse(toBytes(text));
  } catch (error) {
    throw error instanceof InvalidValueError ? new OperatorError(`${optionName}: ${error.message}`) : error;
  }
}

export async function dumpDirectory(directory: string, { key }: { key?: string }): Promise<number> {
  const { stdout } = process;
  // EPIPE is not a failure: it means that the reading process, such as `head`, closed the pipe early.
  stdout.on('error', (error) => process.exit(getErrorCode(error) === 'EPIPE' ? EXIT.passed : EXIT.couldNotRun));
  const { disk } = await RealDisk.openReadOnly(directory);
  if ((await DirectoryRecord.read(disk)).evictedCount > 0)
    printDiagnostic('files that are only in the archive are skipped');
  let text = '';
  const isCorrupt = await dumpStore(
    disk,
    (line) => {
      if (key === undefined || line.key === key || line.problem) text += `${JSON.stringify(line)}\n`;
      if (text.length < OUTPUT_CHUNK_BYTES) return undefined;
      const canWriteMore = stdout.write(text);
      text = '';
      return canWriteMore ? undefined : once(stdout, 'drain');
    },
    options,
  );
  stdout.write(text);
  return isCorrupt ? EXIT.failed : EXIT.passed;
}
