import { assert } from '../base/errors.ts';
import type { SpaceUsageClass } from '../storage/headroom.ts';
import { getCategories } from './access/categories.ts';
import type { CostModel } from './admission/cost-model.ts';
import type { Command, Family, Handler } from './command.ts';
import type { CommandContext } from './context.ts';
import { createArityError, createSubcommandError, createUnknownCommandError } from './errors.ts';
import type { Request } from './request.ts';

export class TableEntry<Context = never> {
  readonly command: Command<Context>;
  readonly family: Family<never>;
  readonly arity: number;
  readonly handler: Handler<Context> | undefined;
  readonly usageClass: SpaceUsageClass | undefined;
  /** `costModel` and `usageClass` are defined only for write commands. */
  readonly costModel: CostModel | undefined;
  readonly subcommands = new Map<string, TableEntry<Context>>();
  /** True if a small request runs in short, constant time. PUBLISH is excluded: its time depends on subscribers. */
  readonly isFast: boolean;
  readonly isRead: boolean;
  calls = 0;
  microseconds = 0;
  /** The number of calls that were rejected before the handler ran. */
  rejectedCalls = 0;
  failedCalls = 0;

  constructor(command: Command<Context>, family: Family<never>) {
    this.command = command;
    this.family = family;
    this.arity = command.arity;
    this.handler = command.handler;
    const { usageClass, flags } = command;
    this.isFast = flags.includes('fast') && !flags.includes('pubsub');
    this.isRead = flags.includes('readonly');
    if (!flags.includes('write')) return;
    this.usageClass = usageClass ?? (flags.includes('denyoom') ? 'grow' : 'shrink');
    this.costModel = command.costModel;
    assert(this.costModel, `write command '${command.name}' has no costModel`);
  }

  get categories(): readonly string[] {
    return getCategories(this.command, this.family.category);
  }

  matchesArity({ count }: Request): boolean {
    return this.arity < 0 ? count >= -this.arity : count === this.arity;
  }

  resetCounts(): void {
    this.calls = this.microseconds = this.rejectedCalls = this.failedCalls = 0;
  }
}

export class CommandTable<Context extends CommandContext = never> {
  readonly topLevel = new Map<string, TableEntry<Context>>();
  readonly all: TableEntry<Context>[] = [];
  /** Caches the last lookup, because a pipeline usually repeats one command. */
  private cachedName = '';
  private cachedEntry: TableEntry<Context> | undefined = undefined;

  /** A container command must precede its subcommands. Each container gets a HELP subcommand. */
  constructor(families: readonly Family<Context>[]) {
    for (const family of families) for (const command of family.commands) this.add(command, family);
    for (const parent of this.topLevel.values()) {
      if (parent.subcommands.size > 0) this.add(createHelpCommand(parent), parent.family);
    }
  }

  findByName(fullName: string): TableEntry<Context> | undefined {
    const [name, subcommand] = fullName.split('|', 2);
    const entry = this.topLevel.get(name);
    return subcommand === undefined ? entry : entry?.subcommands.get(subcommand);
  }

  /**
   * Looks up argument 0. Falls back to `getText`, because `getKeyword` does not convert every `rename-command` name to
   * lowercase.
   */
  findTopLevel(request: Request): TableEntry<Context> | undefined {
    const name = request.getKeyword(0);
    if (name !== this.cachedName) {
      this.cachedName = name;
      this.cachedEntry = this.topLevel.get(name);
    }
    return this.cachedEntry ?? this.topLevel.get(request.getText(0).toLowerCase());
  }

  findEntry(request: Request): TableEntry<Context> | undefined {
    const entry = this.findTopLevel(request);
    return entry && entry.subcommands.size > 0 && request.count > 1
      ? entry.subcommands.get(request.getKeyword(1))
      : entry;
  }

  /** Returns the entry for `request`. Throws for an unknown command or a wrong argument count. */
  resolveEntry(request: Request): TableEntry<Context> {
    const entry = this.findEntry(request);
    if (!entry && this.findTopLevel(request)) throw createSubcommandError('unknown subcommand', request);
    if (!entry) throw createUnknownCommandError(request);
    if (entry.matchesArity(request)) return entry;
    entry.rejectedCalls++;
    throw createArityError(entry.command.name);
  }

  private add(command: Command<Context>, family: Family<never>): void {
    const [name, subcommand] = command.name.split('|');
    const entry = new TableEntry(command, family);
    if (subcommand) this.topLevel.get(name)?.subcommands.set(subcommand, entry);
    else this.topLevel.set(name, entry);
    this.all.push(entry);
  }
}

function createHelpCommand(parent: TableEntry): Command {
  const { name } = parent.command;
  return {
    name: `${name}|help`,
    arity: 2,
    flags: [],
    help: ['', 'Print this help.'],
    handler(_request, { reply }) {
      const lines = [`${name.toUpperCase()} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:`];
      for (const [subcommand, { command }] of parent.subcommands) {
        const [usage, summary] = command.help ?? ['', ''];
        lines.push(`${subcommand.toUpperCase()} ${usage}`.trim(), `    ${summary}`);
      }
      reply.writeArrayHeader(lines.length);
      for (const line of lines) reply.writeStatus(line);
    },
  };
}
