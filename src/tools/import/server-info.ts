import { OperatorError } from '../../base/errors.ts';
import type { Address } from '../../client/address.ts';
import { Connection, ReplyError } from '../../client/connection.ts';
import { toFieldMap } from '../../client/decoder.ts';
import { ignoreCommandError } from './errors.ts';

export interface ServerInfo {
  readonly address: Address;
  readonly peer: string;
  /** The `run_id`, which changes on each restart. Undefined if the user may not run INFO. */
  readonly runId: string | undefined;
  readonly mode: string;
  /** The number of keys in each database that the user may select. */
  readonly keyCounts: ReadonlyMap<number, number>;
  /** Databases that have keys according to INFO, and are missing from `keyCounts`. */
  readonly unreadableDatabases: readonly number[];
  readonly hasOptionalCommand: boolean;
}

const MIN_REDIS_VERSION = 7;
const MAX_EMPTY_DATABASES = 256;

export async function fetchServerInfo(address: Address, optionalCommand: string): Promise<ServerInfo> {
  const server = await Connection.open(address, address.database);
  try {
    const { version, mode } = toFieldMap(await server.call('HELLO', 2));
    if (Number.parseInt(version as string, 10) < MIN_REDIS_VERSION)
      throw new OperatorError(`the ${address.role} is Redis ${version}: import needs ${MIN_REDIS_VERSION} or later`);
    if (mode === 'sentinel')
      throw new OperatorError(`the ${address.role} is a sentinel: specify the address of its primary`);
    const info = (await server.call('INFO', 'server').catch(ignoreCommandError)) as string | undefined;
    const keyspaceInfo = (await server.call('INFO', 'keyspace').catch(ignoreCommandError)) as string | undefined;
    const usedDatabases = (keyspaceInfo?.match(/(?<=^db)\d+(?=:keys=[1-9])/gm) ?? []).map(Number);
    const keyCounts = await countKeys(server, address.database ?? 0);
    return {
      address,
      peer: `${server.socket.remoteAddress}:${server.socket.remotePort}`,
      runId: info && /^run_id:(\w+)/m.exec(info)?.[1],
      mode: mode as string,
      keyCounts,
      unreadableDatabases: usedDatabases.filter((database) => !keyCounts.has(database)),
      hasOptionalCommand: await supportsCommand(server, optionalCommand),
    };
  } finally {
    server.close();
  }
}

export function isServerEmpty({ keyCounts }: ServerInfo): boolean {
  return [...keyCounts.values()].every((count) => count === 0);
}

/** Returns the key count of each database. Uses SELECT and DBSIZE, because a read-only user may be denied INFO. */
async function countKeys(server: Connection, selected: number): Promise<Map<number, number>> {
  const counts = new Map([[selected, Number(await server.call('DBSIZE'))]]);
  // A proxy may accept any index, so stop after `MAX_EMPTY_DATABASES` consecutive empty databases.
  for (let database = 0, lastUsed = 0; database <= lastUsed + MAX_EMPTY_DATABASES; database++) {
    if (!(await server.call('SELECT', database).catch(ignoreCommandError))) break;
    counts.set(database, Number(await server.call('DBSIZE')));
    if (counts.get(database)) lastUsed = database;
  }
  return counts;
}

/** Sends `command` without arguments. An arity error means that the server supports the command. */
function supportsCommand(server: Connection, command: string): Promise<boolean> {
  return server.call(command).then(
    () => true,
    (error) => error instanceof ReplyError && error.reply.includes('wrong number of arguments'),
  );
}
