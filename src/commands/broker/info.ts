import { FIRST_TIME_ID } from '../../broker/age-limit.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { requireStream } from '../../execution/lookup.ts';
import type { FieldValue } from '../../execution/reply.ts';
import { type Reply, replyWithFields, writeFieldName } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Group } from '../../types/stream/group.ts';
import {
  type Counter,
  GROUP_COUNTERS,
  type Policy,
  type Retention,
  STREAM_COUNTERS,
} from '../../types/stream/rules.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { getGroupFields } from '../streams/xinfo.ts';

/** MR.INFO reads no entry payload, unlike XINFO STREAM, so it succeeds on a corrupt stream. */
function handleMrInfo(request: Request, context: CommandContext): void {
  const { reply, broker } = context;
  const stream = requireStream(context, request.getText(1));
  const { entries, retention } = stream;
  const groups = stream.groups?.toSorted() ?? [];
  const schedule = broker.findSchedule(stream);
  const fields = {
    length: entries.length,
    bytes: entries.bytes,
    'first-id': entries.getFirst()?.id,
    'last-id': entries.getLast()?.id,
    'last-generated-id': stream.lastId,
    'entries-added': stream.entriesAdded,
    ageless: entries.countBelow(FIRST_TIME_ID),
    ...getCounterFields(stream, STREAM_COUNTERS),
    scheduled: schedule?.size ?? 0,
    'next-due': schedule?.listScheduled(1)[0]?.seq,
    'schedule-error': schedule?.lastError,
  };
  replyWithFields(reply, fields, 2);
  replyWithRule(reply, 'retention', retention && getRetentionFields(retention));
  writeFieldName(reply, 'groups').writeArrayHeader(groups.length);
  for (const group of groups) {
    const groupFields = { ...getGroupFields(group, context.store.nowMs), ...getCounterFields(group, GROUP_COUNTERS) };
    replyWithFields(reply, { ...groupFields, 'dead-letter-error': broker.getLastError(group) }, 1);
    replyWithRule(reply, 'policy', group.policy && getPolicyFields(group.policy));
  }
}

function replyWithRule(reply: Reply, name: string, fields: Record<string, FieldValue> | undefined): void {
  reply.writeBulk(name);
  if (fields) replyWithFields(reply, fields);
  else reply.writeNil();
}

function getRetentionFields(retention: Retention): Record<string, FieldValue> {
  return {
    maxlen: retention.maxLength,
    maxbytes: retention.maxBytes,
    maxage: retention.maxAgeMs,
    acked: Number(retention.removesAcked),
    whenfull: retention.rejectsWhenFull ? 'refuse' : 'drop',
  };
}

function getPolicyFields(policy: Policy): Record<string, FieldValue> {
  return {
    ackwait: policy.ackWaitMs,
    backoff: policy.backoffMs.join() || null,
    maxdeliver: policy.maxDeliveries,
    deadletter: policy.deadLetterKey,
    maxpending: policy.maxPending,
    consumerttl: policy.consumerTtlMs,
  };
}

function getCounterFields({ counters }: Stream | Group, names: readonly Counter[]): Record<string, FieldValue> {
  return Object.fromEntries(names.map((name) => [name, counters?.[name] ?? 0]));
}

export const SUMMARY_COMMANDS: Command[] = [
  defineCommand('mr.info', 2, ['readonly'], handleMrInfo, {
    keys: FIRST_KEY,
    substituteFor: 'xinfo|stream',
    help: ['<key>', "Return a stream's size, IDs, settings and counters, and those of its groups."],
  }),
];
