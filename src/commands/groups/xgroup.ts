import { ClientError } from '../../base/errors.ts';
import type { Int64 } from '../../base/int64.ts';
import { createLinearModel, createStateDependentModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, defineContainer, SECOND_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSubcommandSyntaxError } from '../../execution/errors.ts';
import { parseBound, parseIdArgument } from '../../execution/id-arguments.ts';
import { checkName, createStream, findStream, requireStreamGroup, touchConsumer } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { StreamId } from '../../index/stream-id.ts';
import type { Stream } from '../../types/stream/stream.ts';
import {
  estimateConsumerCreation,
  estimateConsumerRemoval,
  estimateGroupCreation,
  estimateGroupUpdate,
} from './costs.ts';

function parseOptions(request: Request, allowsMkstream: boolean) {
  const options = { createsStream: false, entriesRead: null as Int64 | null };
  for (let index = 5; index < request.count; index++) {
    const option = request.getKeyword(index);
    if (option === 'mkstream' && allowsMkstream) {
      options.createsStream = true;
    } else if (option === 'entriesread' && index + 1 < request.count) {
      const entriesRead = request.getInt64(++index);
      if (entriesRead < -1) throw new ClientError('ERR value for ENTRIESREAD must be positive or -1');
      options.entriesRead = entriesRead === -1 ? null : entriesRead;
    } else {
      throw createSubcommandSyntaxError(request);
    }
  }
  return options;
}

function clampEntriesRead(stream: Stream, entriesRead: Int64 | null): Int64 | null {
  return entriesRead !== null && entriesRead > stream.entriesAdded ? stream.entriesAdded : entriesRead;
}

function requireStream(request: Request, context: CommandContext): Stream {
  const stream = findStream(context, request.getText(2));
  if (stream) return stream;
  throw new ClientError(
    'ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM ' +
      'option to create an empty stream automatically.',
  );
}

function handleXgroupCreate(request: Request, context: CommandContext): void {
  const options = parseOptions(request, true);
  const key = request.getText(2);
  const name = request.getText(3);
  const existing = options.createsStream ? findStream(context, key) : requireStream(request, context);
  if (request.count > 8) throw createSubcommandSyntaxError(request);
  const lastId = request.isSymbol(4, '$') ? (existing?.lastId ?? StreamId.MIN) : parseIdArgument(request, 4);
  if (existing?.groups?.getByName(name)) throw new ClientError('BUSYGROUP Consumer Group name already exists');
  checkName(context, 'group', name);
  const stream = existing ?? createStream(context, key);
  const number = stream.groups?.nextNumber ?? 1;
  const entriesRead = clampEntriesRead(stream, options.entriesRead);
  context.store.commit({ kind: 'createGroup', stream, number, name, lastId, entriesRead });
  const { broker } = context;
  const policy = broker.defaults.findPolicy(key, name);
  if (policy) broker.setPolicy(requireStreamGroup(stream, name), policy);
  context.reply.writeStatus('OK');
}

function handleXgroupSetId(request: Request, context: CommandContext): void {
  const options = parseOptions(request, false);
  const stream = requireStream(request, context);
  const group = requireStreamGroup(stream, request.getText(3));
  if (request.count > 7) throw createSubcommandSyntaxError(request);
  const lastId = request.isSymbol(4, '$') ? stream.lastId : parseBound(request, 4);
  const entriesRead = clampEntriesRead(stream, options.entriesRead);
  context.store.commit({ kind: 'moveGroup', stream, group, lastId, entriesRead });
  context.reply.writeStatus('OK');
}

function handleXgroupDestroy(request: Request, context: CommandContext): void {
  const stream = requireStream(request, context);
  const group = stream.groups?.getByName(request.getText(3));
  if (group) context.store.commit({ kind: 'destroyGroup', stream, group });
  context.reply.writeInteger(group ? 1 : 0);
}

function handleXgroupCreateConsumer(request: Request, context: CommandContext): void {
  const group = requireStreamGroup(requireStream(request, context), request.getText(3));
  const name = request.getText(4);
  const isNew = !group.consumers.getByName(name);
  if (isNew) touchConsumer(context, group, name);
  context.reply.writeInteger(isNew ? 1 : 0);
}

function handleXgroupDelConsumer(request: Request, context: CommandContext): void {
  const group = requireStreamGroup(requireStream(request, context), request.getText(3));
  const consumer = group.consumers.getByName(request.getText(4));
  const pendingCount = consumer?.pendingIds.size ?? 0;
  if (consumer) context.broker.deleteConsumer(consumer);
  context.reply.writeInteger(pendingCount);
}

export const XGROUP_COMMANDS: Command[] = [
  defineContainer('xgroup', 'Manage groups and their consumers.'),
  defineCommand('xgroup|create', -5, ['write', 'denyoom'], handleXgroupCreate, {
    keys: SECOND_KEY,
    help: ['<key> <group> <id>|$ [MKSTREAM] [ENTRIESREAD <count>]', 'Create a group that reads after the ID.'],
    costModel: createStateDependentModel(estimateGroupCreation),
  }),
  defineCommand('xgroup|createconsumer', 5, ['write', 'denyoom'], handleXgroupCreateConsumer, {
    keys: SECOND_KEY,
    help: ['<key> <group> <consumer>', 'Create a consumer.'],
    costModel: createLinearModel(estimateConsumerCreation),
  }),
  defineCommand('xgroup|delconsumer', 5, ['write'], handleXgroupDelConsumer, {
    keys: SECOND_KEY,
    help: [
      '<key> <group> <consumer>',
      'Delete a consumer. Its pending entries are dropped, or released under a policy or ACKED.',
    ],
    costModel: createStateDependentModel(estimateConsumerRemoval),
  }),
  defineCommand('xgroup|destroy', 4, ['write'], handleXgroupDestroy, {
    keys: SECOND_KEY,
    help: ['<key> <group>', 'Delete a group.'],
    costModel: createLinearModel(estimateGroupUpdate),
  }),
  defineCommand('xgroup|setid', -5, ['write'], handleXgroupSetId, {
    keys: SECOND_KEY,
    help: ['<key> <group> <id>|$ [ENTRIESREAD <count>]', 'Set the last delivered ID of a group.'],
    costModel: createLinearModel(estimateGroupUpdate),
  }),
];
