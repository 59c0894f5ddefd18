import { type Command, getDeclaredKeyAccess, type KeyAccess } from '../../execution/command.ts';
import type { TableEntry } from '../../execution/command-table.ts';
import { type Reply, replyWithFields, replyWithStatusSet, writeFieldName } from '../../execution/reply.ts';
import { type Argument, parseUsage } from './usage-parser.ts';

const KEY_FLAGS: Record<KeyAccess, readonly string[]> = {
  name: ['RO'],
  read: ['RO', 'access'],
  write: ['RW', 'update'],
  'read and write': ['RW', 'access', 'update'],
};

export function replyWithCommandInfo(reply: Reply, { command, categories, subcommands }: TableEntry): void {
  const [firstKey, lastKey] = command.keys ?? [0, 0];
  reply.writeArrayHeader(10);
  reply.writeBulk(command.name);
  reply.writeInteger(command.arity);
  replyWithStatusSet(reply, command.flags);
  reply.writeInteger(firstKey);
  reply.writeInteger(lastKey);
  reply.writeInteger(command.keys ? 1 : 0);
  replyWithStatusSet(
    reply,
    categories.map((category) => `@${category}`),
  );
  // The set of command tips is empty, because tips apply only to clusters.
  reply.writeSetHeader(0);
  reply.writeSetHeader(command.keys || command.findKeys ? 1 : 0);
  if (command.keys || command.findKeys) replyWithKeySpecification(reply, command);
  if (subcommands.size > 0) reply.writeArrayHeader(subcommands.size);
  else reply.writeSetHeader(0);
  for (const subcommand of subcommands.values()) replyWithCommandInfo(reply, subcommand);
}

/** For movable keys, the type `unknown` makes clients use COMMAND GETKEYS. */
function replyWithKeySpecification(reply: Reply, command: Command<never>): void {
  const access = getDeclaredKeyAccess(command);
  const flags = typeof access === 'function' ? [...KEY_FLAGS['read and write'], 'variable_flags'] : KEY_FLAGS[access];
  const writeSearchStep = (name: string, type: string, fields: Record<string, number>): void => {
    replyWithFields(writeFieldName(reply, name), { type: command.keys ? type : 'unknown' }, 1);
    replyWithFields(writeFieldName(reply, 'spec'), command.keys ? fields : {});
  };
  const [first, last] = command.keys ?? [0, 0];
  reply.writeMapHeader(3);
  replyWithStatusSet(writeFieldName(reply, 'flags'), flags);
  writeSearchStep('begin_search', 'index', { index: first });
  writeSearchStep('find_keys', 'range', { lastkey: last < 0 ? last : last - first, keystep: 1, limit: 0 });
}

export function replyWithDocs(reply: Reply, entries: readonly TableEntry[]): void {
  reply.writeMapHeader(entries.length);
  for (const { command, family, subcommands } of entries) {
    const [usage, summary] = command.help ?? ['', ''];
    writeFieldName(reply, command.name).writeMapHeader(2 + Number(usage !== '') + Number(subcommands.size > 0));
    writeFieldName(reply, 'summary').writeBulk(summary);
    writeFieldName(reply, 'group').writeBulk(family.docsGroup ?? family.category);
    if (usage !== '') replyWithArguments(writeFieldName(reply, 'arguments'), parseUsage(usage));
    if (subcommands.size > 0) replyWithDocs(writeFieldName(reply, 'subcommands'), [...subcommands.values()]);
  }
}

function replyWithArguments(reply: Reply, args: readonly Argument[]): void {
  reply.writeArrayHeader(args.length);
  for (const { type, name, children, isOptional, isMultiple } of args) {
    const flags = [isOptional ? ['optional'] : [], isMultiple ? ['multiple'] : []].flat();
    reply.writeMapHeader(2 + Number(type !== 'string') + Number(flags.length > 0));
    writeFieldName(reply, 'name').writeBulk(name.toLowerCase());
    writeFieldName(reply, 'type').writeBulk(type);
    if (type === 'key') writeFieldName(reply, 'key_spec_index').writeInteger(0);
    if (type === 'pure-token') writeFieldName(reply, 'token').writeBulk(name);
    if (flags.length > 0) replyWithStatusSet(writeFieldName(reply, 'flags'), flags);
    if (children) replyWithArguments(writeFieldName(reply, 'arguments'), children);
  }
}
