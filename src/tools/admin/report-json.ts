// The field names of `--json` reports, which users' scripts depend on.
import { createListCodec, createRecordCodec, type SerializedNames } from '../../base/record-codec.ts';
import type { Finding } from './findings.ts';
import type { RepairReport } from './repair.ts';
import type { CheckReport, KeyReference } from './report.ts';

const KEY_NAMES: SerializedNames<KeyReference> = { database: 'database', key: 'key' };

const createRowsCodec = <Row>(names: NoInfer<SerializedNames<Row>>) => createListCodec(createRecordCodec<Row>(names));

export const KEY_CODEC = createRecordCodec(KEY_NAMES);

export const FINDING_CODEC = createRecordCodec<Finding>({
  kind: 'kind',
  file: 'file',
  offset: 'offset',
  bytes: 'bytes',
  problem: 'problem',
  preventsStartup: 'stopsStart',
});

const REPORT_NAMES: SerializedNames<CheckReport> = {
  directory: 'folder',
  isCorrupt: 'isDamaged',
  wouldStart: 'wouldStart',
  segments: 'segments',
  logBytes: 'logBytes',
  compactedSegments: 'compactedSegments',
  compactedBytes: 'compactedBytes',
  keys: 'keys',
  entries: 'entries',
  findings: ['findings', createListCodec(FINDING_CODEC)],
  lost: ['lost', createRowsCodec({ ...KEY_NAMES, firstId: 'firstId', lastId: 'lastId', count: 'count' })],
  maybeLost: ['maybeLost', createRowsCodec({ ...KEY_NAMES, afterId: 'afterId', beforeId: 'beforeId' })],
  maybeLostChanges: 'maybeLostChanges',
  placeholders: ['nameless', createRowsCodec({ ...KEY_NAMES, group: 'group', consumer: 'consumer' })],
  orphans: 'orphans',
};

export const REPORT_CODEC = createRecordCodec<CheckReport>(REPORT_NAMES);

export const REPAIR_REPORT_CODEC = createRecordCodec<RepairReport>({
  ...REPORT_NAMES,
  raisedLastIds: ['raised', createRowsCodec({ ...KEY_NAMES, lastId: 'lastId' })],
});
