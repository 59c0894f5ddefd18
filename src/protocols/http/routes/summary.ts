// Converts the reply of MR.INFO to stream and group summaries.
import { fromBytes } from '../../../base/text.ts';
import type { ReplyReader, ReplyValue } from '../reply-reader.ts';
import { toRecord } from './command-args.ts';
import { formatPath } from './route.ts';
import { POLICY, RETENTION } from './rules.ts';
import { defineInteger, defineNullableString, defineString, type Properties, type Schema } from './schemas.ts';

const defineNullableSettings = (properties: Properties): Schema => ({
  type: ['object', 'null'],
  description: 'The current settings, in the format of the PUT body',
  properties,
});

const NAME = defineString('Invalid UTF-8 is replaced with U+FFFD');
const PATH = defineString('The exact URL path');

export const STREAM_SUMMARY = {
  key: NAME,
  path: PATH,
  length: defineInteger('The entry count'),
  bytes: defineInteger('The size of the entries on disk'),
  firstId: defineNullableString('The oldest ID'),
  lastId: defineNullableString('The newest ID'),
  lastGeneratedId: defineString('The highest ID ever added'),
  entriesAdded: defineInteger('Entries ever added'),
  ageless: defineInteger('Entries whose IDs are not timestamps, which `maxage` never removes'),
  dropped: defineInteger('Entries removed by a retention limit'),
  droppedUnfinished: defineInteger('Dropped entries that some group had not acknowledged'),
  scheduled: defineInteger('The scheduled entry count'),
  nextDue: { type: ['integer', 'null'], description: 'The earliest due time, in Unix ms' },
  scheduleError: defineNullableString('The error that blocks a due entry'),
  retention: defineNullableSettings(RETENTION),
  groupCount: defineInteger('The group count'),
};

export const GROUP_SUMMARY = {
  name: NAME,
  path: PATH,
  consumerCount: defineInteger('The consumer count'),
  pending: defineInteger('Delivered, unacknowledged entries'),
  lastDeliveredId: defineString('Delivery continues after this ID'),
  entriesRead: defineInteger('Entries up to `lastDeliveredId`'),
  lag: defineInteger('Undelivered entries, including those due for redelivery'),
  redelivered: defineInteger('Redeliveries by the policy'),
  deadLettered: defineInteger('Dead-lettered entries'),
  redriven: defineInteger('Dead letters returned to the group'),
  missed: defineInteger('Entries dropped before the group acknowledged them'),
  consumersRemoved: defineInteger('Idle consumers removed'),
  deadLetterError: defineNullableString('The error that blocks dead-lettering'),
  policy: defineNullableSettings(POLICY),
};

export async function readSummary(replies: ReplyReader, key: string) {
  const { groups: groupReplies, retention, ...stats } = toRecord(await replies.readValue());
  const groups = (groupReplies as ReplyValue[][]).map((parts) => {
    const { name, consumers: consumerCount, policy, ...progress } = toRecord(parts);
    const path = formatPath(key, parts[1] as string);
    return { name, path, consumerCount, ...progress, policy: parseSettings(policy) };
  });
  const stream = { key: fromBytes(key), path: formatPath(key), ...stats, retention: parseSettings(retention) };
  return { stream: { ...stream, groupCount: groups.length }, groups };
}

function parseSettings(reply: ReplyValue): object | null {
  if (!reply) return null;
  const { acked, backoff, whenfull, ...settings } = toRecord(reply);
  const hasSizeLimit = settings.maxlen || settings.maxbytes;
  const allSettings = {
    ...settings,
    acked: acked ? true : null,
    backoff: backoff && String(backoff).split(',').map(Number),
    whenfull: hasSizeLimit && whenfull,
  };
  return Object.fromEntries(Object.entries(allSettings).filter(([, value]) => value !== null && value !== undefined));
}
