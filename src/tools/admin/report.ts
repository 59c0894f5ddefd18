import type { Disk } from '../../disk/disk.ts';
import type { EntryLeaf } from '../../index/entry-leaf.ts';
import type { Key } from '../../keyspace/key.ts';
import { getPageNumber } from '../../log/frame.ts';
import { isCompactedPage } from '../../log/segment.ts';
import type { ReadOptions } from '../../storage/recovery.ts';
import { Consumer, Group } from '../../types/stream/group.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { SourceChangedError, withConsistentView } from './consistent-view.ts';
import { createCorruptionFinding, type Finding, isCorruption, type JsonBytes, toJsonBytes } from './findings.ts';
import { RepairScan } from './repair-scan.ts';

/** The maximum length of a section in the text report. */
const MAX_SECTION_LINES = 40;
const ANY_COMPACTED_NAME = '*.blocks';

export interface KeyReference {
  readonly database: number;
  readonly key: JsonBytes;
}

export interface CheckReport {
  readonly directory: string;
  readonly isCorrupt: boolean;
  readonly wouldStart: boolean;
  /** The count and total size of the commit log's segments. */
  readonly segments: number;
  readonly logBytes: number;
  readonly compactedSegments: number;
  readonly compactedBytes: number;
  readonly keys: number;
  /** The number of intact entries. */
  readonly entries: number;
  readonly findings: readonly Finding[];
  /** Runs of consecutive entries whose IDs are known and whose payloads are lost. */
  readonly lost: ReadonlyArray<KeyReference & { firstId: string; lastId: string; count: number }>;
  /** ID ranges that an unreadable part of the log may have contained. `beforeId` is null if no add followed. */
  readonly maybeLost: ReadonlyArray<KeyReference & { afterId: string; beforeId: string | null }>;
  /** Whether deliveries, acknowledgements, deletions and other changes may be lost too. */
  readonly maybeLostChanges: boolean;
  /** The keys, groups and consumers that have generated names, because their original names were lost. */
  readonly placeholders: ReadonlyArray<KeyReference & { group?: JsonBytes; consumer?: JsonBytes }>;
  /** The number of intact entries whose stream is unknown. */
  readonly orphans: number;
}

export const toKeyReference = ({ database, name }: Key): KeyReference => ({ database, key: toJsonBytes(name) });

/** Verifies every byte of a point-in-time view of the data directory `source`. */
export function checkStore(source: Disk, options: ReadOptions): Promise<CheckReport> {
  return withConsistentView(source, async (view) => {
    const scan = await RepairScan.scanDirectory(view.disk, options);
    await scan.segments.close();
    if (findLastMissingPage(scan) > 0 && (await view.hasSourceChanged()))
      throw new SourceChangedError(source.getPath(ANY_COMPACTED_NAME));
    return buildReport(scan);
  });
}

/** Returns the highest page that the index refers to in a missing compacted segment, or 0. */
export function findLastMissingPage(scan: RepairScan): number {
  let lastPage = 0;
  for (const stream of scan.iterateStreams()) {
    for (const leaf of stream.entries.iterateLeaves()) {
      for (const { position } of isLeafIntact(scan, leaf) ? [] : leaf.decodeEntries()) {
        const page = getPageNumber(position);
        if (page > lastPage && isCompactedPage(page) && !scan.segments.findContaining(page)) lastPage = page;
      }
    }
  }
  return lastPage;
}

function isLeafIntact(scan: RepairScan, leaf: EntryLeaf): boolean {
  leaf.computeExtent();
  return scan.isIntact({ position: leaf.startPosition, length: leaf.endPosition - leaf.startPosition });
}

export function buildReport(scan: RepairScan): CheckReport {
  const { segments, replay } = scan;
  const { keyspace } = replay;
  const lost = [...scan.iterateStreams()].flatMap((stream) => findLostRanges(scan, stream));
  const lostCount = lost.reduce((sum, { count }) => sum + count, 0);
  const findings = [...scan.findings];
  if (lostCount > 0 && findLastMissingPage(scan) > 0)
    findings.push(
      createCorruptionFinding(ANY_COMPACTED_NAME, 'a compacted segment with live entries is missing', false),
    );
  if (lostCount > 0 && !findings.some(isCorruption))
    findings.push(createCorruptionFinding('*.log', 'an old segment with live entries is missing', false));
  if (!scan.wouldStart && !findings.some(isCorruption))
    findings.push(createCorruptionFinding('*.log', 'the log cannot be replayed', true));
  return {
    directory: segments.disk.getPath(''),
    isCorrupt: findings.some(({ kind }) => kind !== 'unfinished write'),
    wouldStart: scan.wouldStart,
    segments: segments.commitLog.length,
    logBytes: segments.commitLogBytes,
    compactedSegments: segments.compacted.length,
    compactedBytes: segments.compactedBytes,
    keys: keyspace.keyCount,
    entries: keyspace.usage.entries - lostCount,
    findings,
    lost,
    maybeLost: [...scan.possiblyLostRanges, ...scan.openLostRanges.values()]
      .filter(({ stream }) => keyspace.isLive(stream))
      .map(({ stream, afterId, beforeId }) => ({
        ...toKeyReference(stream),
        afterId: String(afterId),
        beforeId: beforeId?.toString() ?? null,
      })),
    maybeLostChanges: scan.losesEffects,
    placeholders: [...replay.placeholders].map(describePlaceholder),
    orphans: scan.orphanCount,
  };
}

function describePlaceholder(target: Key | Group | Consumer): CheckReport['placeholders'][number] {
  if (target instanceof Consumer) return { ...describePlaceholder(target.group), consumer: toJsonBytes(target.name) };
  return target instanceof Group
    ? { ...toKeyReference(target.stream), group: toJsonBytes(target.name) }
    : toKeyReference(target);
}

function findLostRanges(scan: RepairScan, stream: Stream): CheckReport['lost'] {
  const runs: Array<CheckReport['lost'][number]> = [];
  let run: (typeof runs)[number] | undefined;
  for (const leaf of stream.entries.iterateLeaves()) {
    const isIntact = isLeafIntact(scan, leaf);
    if (isIntact) run = undefined;
    for (const entry of isIntact ? [] : leaf.decodeEntries()) {
      if (scan.isIntact(entry)) {
        run = undefined;
        continue;
      }
      run ??= { ...toKeyReference(stream), firstId: String(entry.id), lastId: '', count: 0 };
      run.lastId = String(entry.id);
      if (run.count++ === 0) runs.push(run);
    }
  }
  return runs;
}

/** JSON quoting escapes terminal control characters in `key`. */
export function formatKeyReference({ database, key }: KeyReference): string {
  return JSON.stringify(key) + (database === 0 ? '' : ` in database ${database}`);
}

export const formatCount = (count: number, singular: string, plural = `${singular}s`): string =>
  `${count} ${count === 1 ? singular : plural}`;

export function formatSection(title: string, lines: readonly string[]): string[] {
  if (lines.length === 0) return [];
  const rest =
    lines.length > MAX_SECTION_LINES ? [`and ${lines.length - MAX_SECTION_LINES} more, which --json lists`] : [];
  return ['', `${title}:`, ...[...lines.slice(0, MAX_SECTION_LINES), ...rest].map((line) => `  ${line}`)];
}

export function formatReport(report: CheckReport): string[] {
  const { directory, keys, entries, segments, logBytes, compactedSegments, compactedBytes } = report;
  const compacted =
    compactedSegments > 0
      ? `, and ${formatCount(compactedSegments, 'compacted segment')} of ${compactedBytes} bytes`
      : '';
  const formatFindings = (selectedKind: Finding['kind']): string[] =>
    report.findings.filter(({ kind }) => kind === selectedKind).map(formatFinding);
  const lost = report.lost.map((run) => `${formatKeyReference(run)}: ${run.firstId} to ${run.lastId} (${run.count})`);
  const maybeLost = report.maybeLost.map(({ afterId, beforeId, ...key }) => {
    return `${formatKeyReference(key)}: any after ${afterId}${beforeId ? ` and before ${beforeId}` : ''}`;
  });
  const placeholders = report.placeholders.map(({ group, consumer, ...key }) => {
    return `${formatKeyReference(key)}${group ? `, group ${group}` : ''}${consumer ? `, consumer ${consumer}` : ''}`;
  });
  const otherLosses: string[] = [];
  if (report.maybeLostChanges)
    otherLosses.push('new keys, deliveries, acknowledgements and deletions in the corrupt range may be lost');
  if (report.orphans > 0)
    otherLosses.push(`${formatCount(report.orphans, 'entry is', 'entries are')} intact, but in no known stream`);
  return [
    `${directory}: ${formatCount(keys, 'key')} and ${formatCount(entries, 'intact entry', 'intact entries')}, in ${formatCount(segments, 'segment')} of ${logBytes} bytes in total${compacted}`,
    ...formatSection('Torn writes', formatFindings('unfinished write')),
    ...formatSection('Correctable bit errors', formatFindings('flipped bit')),
    ...formatSection('Repairable pages', formatFindings('repairable page')),
    ...formatSection('Corrupt', formatFindings('damage')),
    ...formatSection('Entries lost', lost),
    ...formatSection('Entries that may be lost', maybeLost),
    ...formatSection('Lost names, replaced by placeholders', placeholders),
    ...formatSection('Other losses', otherLosses),
  ];
}

function formatFinding({ file, offset, bytes, problem }: Finding): string {
  return `${file}${offset === undefined ? '' : ` at offset ${offset}`}${bytes ? `, ${bytes} bytes` : ''}: ${problem}`;
}
