import { fromBytes } from '../base/text.ts';
import { createCommandTable } from '../commands/registry.ts';
import type { Configuration } from '../config/configuration.ts';
import { createConfigError, type Directive } from '../config/directive.ts';
import { isRedisOnlyCommand } from '../execution/access/redis-names.ts';
import type { CommandTable } from '../execution/command-table.ts';
import type { Session } from '../execution/session.ts';

/**
 * Returns the command table with `renames` applied in order. As in Redis, ACL rules and `INFO` use the built-in names.
 */
export function createRenamedTable({ renames }: Pick<Configuration, 'renames'>): CommandTable<Session> {
  const table = createCommandTable();
  for (const directive of renames) renameCommand(table, directive);
  return table;
}

/** Applies one `rename-command` directive. Error messages omit the new name, which is often a secret. */
function renameCommand({ topLevel }: CommandTable, { args, origin }: Directive): void {
  if (args.length !== 2)
    throw createConfigError(origin, 'rename-command takes a command and its new name, or "" to remove it');
  const [oldName, newName] = args.map((arg) => arg.toLowerCase());
  const entry = topLevel.get(oldName);
  if (!entry) {
    if (isRedisOnlyCommand(oldName)) return;
    throw createConfigError(origin, `rename-command: there is no command ${JSON.stringify(fromBytes(oldName))}`);
  }
  topLevel.delete(oldName);
  if (topLevel.has(newName)) throw createConfigError(origin, 'rename-command: the new name is already in use');
  if (newName !== '') topLevel.set(newName, entry);
  // Removes the commands that could substitute for the renamed command, such as MR.ADD for XADD, unless they were
  // renamed themselves.
  for (const [name, { command }] of topLevel) {
    if (name === command.name && command.substituteFor?.split('|')[0] === entry.command.name) topLevel.delete(name);
  }
}
