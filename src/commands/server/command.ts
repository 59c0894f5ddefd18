import { ClientError } from '../../base/errors.ts';
import { defineCommand, getKeyRange } from '../../execution/command.ts';
import type { TableEntry } from '../../execution/command-table.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { matchesGlob, parsePatternArgument } from '../../execution/glob.ts';
import { replyWithStrings } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';
import { replyWithCommandInfo, replyWithDocs } from './command-info.ts';

function findRequestedEntries(request: Request, { services: { table } }: Session): Array<TableEntry | undefined> {
  if (request.count <= 2) return [...table.topLevel.values()];
  return request.getTextsFrom(2).map((name) => table.findByName(name.toLowerCase()));
}

function handleCommandInfo(request: Request, session: Session): void {
  const { reply } = session;
  const entries = findRequestedEntries(request, session);
  reply.writeArrayHeader(entries.length);
  for (const entry of entries) {
    if (entry && !reply.overflowReason) replyWithCommandInfo(reply, entry);
    else reply.writeNil();
  }
}

function handleCommandDocs(request: Request, session: Session): void {
  const entries = [...new Set(findRequestedEntries(request, session))].filter((entry) => entry !== undefined);
  replyWithDocs(session.reply, entries);
}

function parseListFilter(request: Request, session: Session): (entry: TableEntry) => boolean {
  if (request.count === 2) return () => true;
  if (request.count !== 5 || request.getKeyword(2) !== 'filterby') throw createSyntaxError();
  if (request.getKeyword(3) === 'module') return () => false;
  if (request.getKeyword(3) === 'aclcat') return ({ categories }) => categories.includes(request.getKeyword(4));
  if (request.getKeyword(3) !== 'pattern') throw createSyntaxError();
  const pattern = parsePatternArgument(request, 4, session).toLowerCase();
  return ({ command }) => matchesGlob(pattern, command.name);
}

function handleCommandList(request: Request, session: Session): void {
  const { topLevel } = session.services.table;
  const entries = [...topLevel.values()].flatMap((entry) => [entry, ...entry.subcommands.values()]);
  const names = entries.filter(parseListFilter(request, session)).map(({ command }) => command.name);
  replyWithStrings(session.reply, names);
}

function handleCommandGetKeys(request: Request, { reply, services }: Session): void {
  const innerRequest = request.sliceArgs(2);
  const entry = services.table.findEntry(innerRequest);
  if (!entry) throw new ClientError('ERR Invalid command specified');
  const { command } = entry;
  if (!command.keys && !command.findKeys) throw new ClientError('ERR The command has no key arguments');
  if (!entry.matchesArity(innerRequest)) throw new ClientError('ERR Invalid number of arguments specified for command');
  const [first, last] = getKeyRange(command, innerRequest);
  if (last < first) throw new ClientError('ERR Invalid arguments specified for command');
  const other = command.findOtherKey?.(innerRequest);
  const keys = innerRequest.getTextsFrom(first).slice(0, last - first + 1);
  replyWithStrings(reply, other ? [...keys, innerRequest.getText(other)] : keys);
}

export const COMMAND_COMMANDS: SessionCommand[] = [
  defineCommand('command', -1, [], handleCommandInfo, { help: ['', 'Describe all commands.'] }),
  defineCommand(
    'command|count',
    2,
    [],
    (_request, { reply, services }) => reply.writeInteger(services.table.topLevel.size),
    { help: ['', 'Count the commands.'] },
  ),
  defineCommand('command|info', -2, [], handleCommandInfo, { help: ['[<name> ...]', 'Describe commands.'] }),
  defineCommand('command|docs', -2, [], handleCommandDocs, { help: ['[<name> ...]', 'Return the usage of commands.'] }),
  defineCommand('command|list', -2, [], handleCommandList, {
    help: ['[FILTERBY (MODULE <name> | ACLCAT <category> | PATTERN <pattern>)]', 'List command names.'],
  }),
  defineCommand('command|getkeys', -3, [], handleCommandGetKeys, {
    help: ['<command> [<argument> ...]', "Extract a command's keys."],
  }),
];
