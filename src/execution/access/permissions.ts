import { OperatorError } from '../../base/errors.ts';
import { DEFAULT_LIMITS } from '../../base/limits.ts';
import { getKeyAccess, getKeyRange, type KeyAccess } from '../command.ts';
import type { CommandTable, TableEntry } from '../command-table.ts';
import { matchesGlob } from '../glob.ts';
import type { Request } from '../request.ts';
import { isCategory, isRedisOnlyCommand } from './redis-names.ts';

const READ = 1;
const WRITE = 2;
const REQUIRED_RIGHTS: Record<KeyAccess, number> = {
  name: 0,
  read: READ,
  write: WRITE,
  'read and write': READ | WRITE,
};
const KEY_RULE = /^(?:%([rw]+))?~([^\s\0]*)$/i;
const CHANNEL_RULE = /^&([^\s\0]*)$/;
const DATABASE_RULE = /^db=(\d+(?:,\d+)*)$/;
const RULE_ALIASES = new Map([
  ['allkeys', '~*'],
  ['allchannels', '&*'],
  ['allcommands', '+@all'],
  ['nocommands', '-@all'],
]);

/** The reasons for denying a command, in the order in which `findDenial` checks them. */
export const DENIALS = ['database', 'command', 'key', 'channel'] as const;
export type Denial = (typeof DENIALS)[number];

/** The allowed commands, keys, channels and databases of a user or of one ACL selector. */
export class Permissions {
  private readonly table: CommandTable;
  private readonly commands = new Set<string>();
  /** The allowed first arguments of each command that a rule such as `+select|1` restricts. */
  private readonly firstArguments = new Map<string, string[]>();
  private readonly rightsByKeyPattern = new Map<string, number>();
  private readonly channelPatterns = new Set<string>();
  /** The allowed databases, as set by Valkey's `db=` and `resetdbs` rules. Undefined allows every database. */
  private databases: ReadonlySet<number> | undefined = undefined;

  constructor(table: CommandTable) {
    this.table = table;
  }

  get allowsEverything(): boolean {
    const allowsAllCommands = this.commands.size === this.table.all.length;
    return allowsAllCommands && this.allowsAllKeys && this.channelPatterns.has('*') && !this.databases;
  }

  private get allowsAllKeys(): boolean {
    return this.rightsByKeyPattern.get('*') === (READ | WRITE);
  }

  /** Returns false if `ruleText` is not a command, key, channel or database rule. */
  applyRule(ruleText: string): boolean {
    const lowerCaseRule = ruleText.toLowerCase();
    const rule = RULE_ALIASES.get(lowerCaseRule) ?? ruleText;
    const keyRule = KEY_RULE.exec(rule);
    const databaseRule = DATABASE_RULE.exec(lowerCaseRule);
    if (keyRule) this.addKeyPattern(keyRule[2], keyRule[1]?.toLowerCase() ?? 'rw');
    else if (CHANNEL_RULE.test(rule)) this.channelPatterns.add(rule.slice(1));
    else if (lowerCaseRule === 'resetkeys') this.rightsByKeyPattern.clear();
    else if (lowerCaseRule === 'resetchannels') this.channelPatterns.clear();
    else if (databaseRule) this.databases = new Set(databaseRule[1].split(',').map(Number));
    else if (lowerCaseRule === 'resetdbs') this.databases = new Set();
    else if (lowerCaseRule === 'alldbs') this.databases = undefined;
    else if (/^[+-]/.test(rule)) this.setCommands(rule.slice(1).toLowerCase(), rule[0] === '+');
    else return false;
    return true;
  }

  findDenial(entry: TableEntry, request: Request, database: number): Denial | undefined {
    const { command } = entry;
    const { databases } = this;
    if (databases && !listAccessedDatabases(entry, request, database).every((index) => databases.has(index))) {
      return 'database';
    }
    const isAllowed =
      this.commands.has(command.name) ||
      (request.count > 1 && this.firstArguments.get(command.name)?.includes(request.getText(1).toLowerCase()));
    if (!isAllowed) return 'command';
    if (!this.allowsAllKeys) {
      const [first, last] = getKeyRange(command, request);
      for (let index = first; index <= last; index++) {
        if (!this.isKeyAllowed(request.getText(index), getKeyAccess(command, request, index))) return 'key';
      }
      const other = command.findOtherKey?.(request);
      if (other && !this.isKeyAllowed(request.getText(other), getKeyAccess(command, request, other))) return 'key';
    }
    if (command.channels && !this.channelPatterns.has('*')) {
      const last = command.channels === 'first' ? 1 : request.count - 1;
      for (let index = 1; index <= last; index++) {
        if (!this.isChannelAllowed(request.getText(index), command.channels === 'patterns')) return 'channel';
      }
    }
    return undefined;
  }

  private isKeyAllowed(key: string, access: KeyAccess): boolean {
    const requiredRights = REQUIRED_RIGHTS[access];
    for (const [pattern, rights] of this.rightsByKeyPattern) {
      if ((rights & requiredRights) === requiredRights && matchesGlob(pattern, key)) return true;
    }
    return false;
  }

  /** If `isPattern` is true, `name` is a PSUBSCRIBE pattern, which must equal one of `channelPatterns` exactly. */
  private isChannelAllowed(name: string, isPattern: boolean): boolean {
    if (isPattern) return this.channelPatterns.has(name);
    for (const pattern of this.channelPatterns) if (matchesGlob(pattern, name)) return true;
    return false;
  }

  private addKeyPattern(pattern: string, letters: string): void {
    const rights = (letters.includes('r') ? READ : 0) | (letters.includes('w') ? WRITE : 0);
    this.rightsByKeyPattern.set(pattern, rights | (this.rightsByKeyPattern.get(pattern) ?? 0));
  }

  private setCommands(name: string, isAllowed: boolean): void {
    const [parentName, argument, ...excess] = name.split('|');
    if (isAllowed && argument && excess.length === 0 && this.table.findByName(parentName)?.subcommands.size === 0) {
      this.firstArguments.set(parentName, [...(this.firstArguments.get(parentName) ?? []), argument]);
      return;
    }
    for (const { command } of this.findEntriesByName(name)) {
      if (isAllowed) this.commands.add(command.name);
      else this.commands.delete(command.name);
      this.firstArguments.delete(command.name);
    }
  }

  private findEntriesByName(name: string): readonly TableEntry[] {
    const { table } = this;
    if (name === '@all') return table.all;
    if (name.startsWith('@')) {
      if (!isCategory(name.slice(1))) throw new OperatorError('unknown category');
      return table.all.filter(({ categories }) => categories.includes(name.slice(1)));
    }
    const entry = table.findByName(name);
    if (entry?.command.name === name) {
      const named = [entry, ...entry.subcommands.values()];
      const substitutes = table.all.filter((other) =>
        named.some(({ command }) => command.name === other.command.substituteFor),
      );
      return [...named, ...substitutes];
    }
    const [parentName] = name.split('|');
    if (isRedisOnlyCommand(name) || (!table.findByName(parentName) && isRedisOnlyCommand(parentName))) return [];
    throw new OperatorError('unknown command');
  }
}

const ALL_DATABASES = Array.from({ length: DEFAULT_LIMITS.databases }, (_, index) => index);

/** Returns the target database of a valid SELECT request, and otherwise undefined. */
export function findSelectedDatabase({ command }: TableEntry, request: Request): number | undefined {
  if (command.name !== 'select') return undefined;
  const text = request.getText(1);
  return ALL_DATABASES.find((index) => String(index) === text);
}

function listAccessedDatabases(entry: TableEntry, request: Request, currentDatabase: number): readonly number[] {
  const { name, keys, findKeys } = entry.command;
  if (name === 'flushall') return ALL_DATABASES;
  if (keys || findKeys || entry.family.category === 'keyspace') return [currentDatabase];
  const selectedDatabase = findSelectedDatabase(entry, request);
  return selectedDatabase === undefined ? [] : [selectedDatabase];
}
