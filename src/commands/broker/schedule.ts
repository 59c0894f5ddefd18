import { ClientError } from '../../base/errors.ts';
import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createArityError, createSyntaxError } from '../../execution/errors.ts';
import { parseIdArgument, parseIdArguments } from '../../execution/id-arguments.ts';
import { createStream, findStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { StreamId } from '../../index/stream-id.ts';
import { estimateDeletions, estimateSchedule } from '../streams/costs.ts';
import { getEffectiveRetention, parseEntryFields, requireStreamCapacity } from '../streams/xadd.ts';

const FIRST_FIELD = 4;
/** The start of the year 10000. A larger timestamp is probably not in milliseconds. */
const MAX_DUE_MS = 253_402_300_800_000;
const DEFAULT_COUNT = 100;

function handleSchedule(request: Request, context: CommandContext): void {
  const { store } = context;
  const timeMode = request.getKeyword(2);
  if (timeMode !== 'at' && timeMode !== 'in') throw new ClientError('ERR syntax error, expected AT or IN');
  const dueMs =
    request.getIntegerAtLeast(0, 3, 'ERR the time must be a non-negative integer in ms') +
    (timeMode === 'in' ? store.nowMs : 0);
  if (dueMs > MAX_DUE_MS) throw new ClientError('ERR the time is after the year 9999; the unit is ms');
  if ((request.count - FIRST_FIELD) % 2 === 1) throw createArityError('mr.schedule');
  const fields = parseEntryFields(request, FIRST_FIELD, request.count, context.limits);
  const name = request.getText(1);
  const existing = findStream(context, name);
  const retention = getEffectiveRetention(existing, name, context);
  // An entry that exceeds the limits of an empty stream would block all later scheduled entries.
  if (retention) requireStreamCapacity(retention, undefined, [StreamId.of(Math.max(dueMs, store.nowMs), 0)], [fields]);
  context.reply.writeId(context.broker.getOrCreateSchedule(existing ?? createStream(context, name)).add(dueMs, fields));
}

function findSchedule(request: Request, context: CommandContext) {
  const stream = findStream(context, request.getText(1));
  return stream && context.broker.findSchedule(stream);
}

function handleUnschedule(request: Request, context: CommandContext): void {
  const scheduleIds = parseIdArguments(request, 2);
  const schedule = findSchedule(request, context);
  context.reply.writeInteger(scheduleIds.filter((scheduleId) => schedule?.remove(scheduleId)).length);
}

function handleScheduled(request: Request, context: CommandContext): void {
  const { reply } = context;
  let count = DEFAULT_COUNT;
  let after: StreamId | undefined;
  for (let index = 2; index < request.count; index += 2) {
    const option = index + 1 < request.count ? request.getKeyword(index) : '';
    if (option === 'count') count = request.getIntegerAtLeast(1, index + 1, 'ERR COUNT must be > 0');
    else if (option === 'after') after = parseIdArgument(request, index + 1);
    else throw createSyntaxError();
  }
  const scheduleIds =
    findSchedule(request, context)?.listScheduled(Math.min(count, context.limits.defaultDeliveries), after) ?? [];
  reply.writeArrayHeader(scheduleIds.length);
  for (const scheduleId of scheduleIds) {
    reply.writeArrayHeader(2);
    reply.writeId(scheduleId);
    reply.writeInteger(scheduleId.seq);
  }
}

export const SCHEDULE_COMMANDS: Command[] = [
  defineCommand('mr.schedule', -6, ['write', 'denyoom', 'fast'], handleSchedule, {
    keys: FIRST_KEY,
    help: [
      '<key> AT|IN <ms> <field> <value> [<field> <value> ...]',
      'Schedule an entry for later addition, and return its schedule ID.',
    ],
    costModel: createLinearModel(estimateSchedule),
  }),
  defineCommand('mr.unschedule', -3, ['write', 'fast'], handleUnschedule, {
    keys: FIRST_KEY,
    help: ['<key> <ticket> [<ticket> ...]', 'Cancel scheduled entries, and return the count.'],
    costModel: createLinearModel(estimateDeletions),
  }),
  defineCommand('mr.scheduled', -2, ['readonly'], handleScheduled, {
    keys: FIRST_KEY,
    help: ['<key> [COUNT <count>] [AFTER <ticket>]', 'List schedule IDs and due times, earliest first.'],
  }),
];
