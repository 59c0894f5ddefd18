import type { SpaceUsageClass } from '../storage/headroom.ts';
import type { CostModel } from './admission/cost-model.ts';
import type { CommandContext } from './context.ts';
import type { Request } from './request.ts';

/** The flags that COMMAND reports. `denyoom` marks commands that add data, and `no_auth` skips the ACL check. */
type Flag =
  'write' | 'readonly' | 'denyoom' | 'admin' | 'pubsub' | 'blocking' | 'fast' | 'no_auth' | 'no_multi' | 'movablekeys';

export type Handler<Context = CommandContext> = (request: Request, context: Context) => void;

/** The ACL permission required on a key. `name` is satisfied by either read or write permission. */
export type KeyAccess = 'name' | 'read' | 'write' | 'read and write';

/** `Context` is the type of the handler's second parameter. Code that reads only metadata uses `Command<never>`. */
export interface Command<Context = CommandContext> {
  /** The lowercase name. A subcommand is named `parent|name`. */
  readonly name: string;
  /** The argument count, including the name. A negative value is a minimum. */
  readonly arity: number;
  readonly flags: readonly Flag[];
  /** The indexes of the first and last key argument. A negative index counts from the end. */
  readonly keys?: readonly [number, number];
  /**
   * Returns the key range if it depends on the arguments, as in XREAD. The range is empty if `request` is malformed.
   */
  findKeys?(request: Request): readonly [number, number];
  /** Returns the index of a key argument outside the key range. */
  findOtherKey?(request: Request): number | undefined;
  /** The ACL access required on each key. Defaults to `write` for a `write` command, and to `read` otherwise. */
  readonly keyAccess?: KeyAccess | ((request: Request, keyIndex: number) => KeyAccess);
  /** Selects the arguments that ACL channel rules check: argument 1, or all arguments as names or as patterns. */
  readonly channels?: 'first' | 'names' | 'patterns';
  /** The usage, in the notation of Redis's documentation, and a summary. */
  readonly help?: readonly [string, string];
  /** The name of the equivalent Redis command. An ACL rule for that name also applies to this command. */
  readonly substituteFor?: string;
  /** If true, the command runs immediately inside MULTI instead of being queued. */
  readonly bypassesQueue?: boolean;
  /** Selects the capacity limit for a write. Defaults to `grow` for a `denyoom` command, and otherwise to `shrink`. */
  readonly usageClass?: SpaceUsageClass;
  /** `costModel` is required if `flags` includes `write`. */
  readonly costModel?: CostModel;
  /** True if `request` removes about as much data as it adds, so it may run while adds are rejected. */
  isSpaceNeutral?(request: Request, context: CommandContext): boolean;
  /** True if `request` adds no data, although other requests of this command can. */
  isShrinkOnly?(request: Request, context: CommandContext): boolean;
  /** `handler` is undefined for a container command. */
  readonly handler?: Handler<Context>;
}

export interface Family<Context = CommandContext> {
  /** The ACL category of the family's commands. */
  readonly category: string;
  /** The group in COMMAND DOCS, if it differs from `category`. */
  readonly docsGroup?: string;
  readonly commands: readonly Command<Context>[];
}

export function defineCommand<Context>(
  name: string,
  arity: number,
  flags: readonly Flag[],
  handler: Handler<Context>,
  attributes: Omit<Command, 'name' | 'arity' | 'flags' | 'handler'>,
): Command<Context> {
  return { name, arity, flags, handler, ...attributes };
}

export function defineContainer(name: string, summary: string): Command {
  return { name, arity: -2, flags: [], help: ['', summary] };
}

export const FIRST_KEY = [1, 1] as const;
export const SECOND_KEY = [2, 2] as const;
export const ALL_KEYS = [1, -1] as const;
const NO_KEYS = [1, 0] as const;

export function getKeyRange(command: Command<never>, request: Request): readonly [number, number] {
  const range = command.findKeys?.(request) ?? command.keys ?? NO_KEYS;
  return range[1] < 0 ? [range[0], request.count + range[1]] : range;
}

export function getDeclaredKeyAccess({ keyAccess, flags }: Command<never>): NonNullable<Command['keyAccess']> {
  return keyAccess ?? (flags.includes('write') ? 'write' : 'read');
}

export function getKeyAccess(command: Command<never>, request: Request, keyIndex: number): KeyAccess {
  const access = getDeclaredKeyAccess(command);
  return typeof access === 'function' ? access(request, keyIndex) : access;
}
