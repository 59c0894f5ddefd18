import type { Command } from '../command.ts';

/** The ACL categories, in the order that Redis reports. The categories of unsupported data types are empty. */
export const CATEGORIES = [
  ...['keyspace', 'read', 'write', 'set', 'sortedset', 'list', 'hash', 'string', 'array', 'bitmap', 'hyperloglog'],
  ...['geo', 'stream', 'pubsub', 'admin', 'fast', 'slow', 'blocking', 'dangerous', 'connection', 'transaction'],
  'scripting',
];

const CATEGORIES_BY_FLAG: Record<string, readonly string[] | undefined> = {
  write: ['write'],
  readonly: ['read'],
  admin: ['admin', 'dangerous'],
  pubsub: ['pubsub'],
  blocking: ['blocking'],
};

/** Maps a command name to its ACL categories that cannot be derived from its family or flags. */
const OTHER_CATEGORIES: Record<string, readonly string[] | undefined> = {
  keys: ['dangerous'],
  flushdb: ['dangerous'],
  flushall: ['dangerous'],
  info: ['dangerous'],
  lastsave: ['admin', 'dangerous'],
  command: ['connection'],
  waitaof: ['connection'],
};

export function getCategories({ name, flags, handler }: Command<never>, family: string): string[] {
  // A container command has no family category. Redis derives @pubsub from the flag alone.
  const found = [
    ...(handler && family !== 'pubsub' ? [family] : []),
    flags.includes('fast') ? 'fast' : 'slow',
    ...flags.flatMap((flag) => CATEGORIES_BY_FLAG[flag] ?? []),
    ...(OTHER_CATEGORIES[name.split('|')[0]] ?? []),
  ];
  return CATEGORIES.filter((category) => found.includes(category));
}
