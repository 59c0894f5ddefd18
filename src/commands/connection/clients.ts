import { ClientError } from '../../base/errors.ts';
import { MIB } from '../../base/limits.ts';
import { defineCommand } from '../../execution/command.ts';
import { createSubcommandSyntaxError, createSyntaxError, quoteText } from '../../execution/errors.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

type Filter = (client: Session) => boolean;

/** The maximum size of a CLIENT LIST reply. */
const MAX_LIST_BYTES = 64 * MIB;
const TYPES = ['normal', 'pubsub', 'master', 'replica', 'slave'];

function getSecondsSince({ services }: Session, elapsedMs: number): number {
  return Math.floor((services.clock.elapsedMs() - elapsedMs) / 1000);
}

function formatClientLine(client: Session): string {
  const { transaction, subscriptions, watch, isBlocked } = client;
  const connectionInfo = client.transport.getConnectionInfo();
  const flags = [subscriptions && 'P', transaction && 'x', isBlocked && 'b', watch?.hasChanged && 'd'];
  const fields = {
    id: client.id,
    addr: connectionInfo.address,
    laddr: connectionInfo.localAddress,
    name: client.name,
    age: getSecondsSince(client, client.connectedAtMs),
    idle: getSecondsSince(client, connectionInfo.activeAtMs),
    flags: flags.filter(Boolean).join('') || 'N',
    db: client.database,
    sub: subscriptions?.channel.size ?? 0,
    psub: subscriptions?.pattern.size ?? 0,
    ssub: subscriptions?.shard.size ?? 0,
    multi: transaction?.queued.length ?? -1,
    // The count is 0 after a watched key changes, because Redis then unwatches all keys.
    watch: watch && !watch.hasChanged ? watch.keys.length : 0,
    qbuf: connectionInfo.unreadBytes,
    'qbuf-free': connectionInfo.freeInputBytes,
    // `argv-mem` and `oll` are 0, because arguments are parsed in the input buffer and replies use a single buffer.
    'argv-mem': 0,
    'multi-mem': transaction?.bufferedBytes ?? 0,
    obl: connectionInfo.unsentBytes,
    oll: 0,
    omem: connectionInfo.replyBytes,
    'tot-mem': connectionInfo.bufferedBytes,
    cmd: client.lastCommand?.command.name ?? 'NULL',
    user: client.user.name,
    resp: client.reply.protocol,
    'lib-name': client.libraryName,
    'lib-ver': client.libraryVersion,
    'tot-net-in': connectionInfo.receivedBytes,
    'tot-net-out': connectionInfo.sentBytes,
  };
  const pairs = Object.entries(fields).map(([name, value]) => `${name}=${value}`);
  return `${pairs.join(' ')}\n`;
}

function parseTypeFilter(request: Request, index: number): Filter {
  const type = request.getKeyword(index);
  if (!TYPES.includes(type)) throw new ClientError(`ERR Unknown client type ${quoteText(request.getText(index))}`);
  return ({ subscriptions }) => type === (subscriptions ? 'pubsub' : 'normal');
}

function selectListedClients(request: Request, { services: { sessions } }: Session): Session[] {
  const all = sessions.listOldestFirst();
  if (request.count === 2) return all;
  if (request.count === 4 && request.getKeyword(2) === 'type') return all.filter(parseTypeFilter(request, 3));
  if (request.count === 3 || request.getKeyword(2) !== 'id') throw createSyntaxError();
  const ids = Array.from({ length: request.count - 3 }, (_, index) =>
    request.getInteger(index + 3, 'ERR Invalid client ID'),
  );
  const byId = new Map(all.map((client) => [client.id, client]));
  return [...new Set(ids)].flatMap((id) => byId.get(id) ?? []);
}

function handleClientList(request: Request, session: Session): void {
  const lines = selectListedClients(request, session).map(formatClientLine);
  if (lines.reduce((sum, { length }) => sum + length, 0) > MAX_LIST_BYTES) {
    throw new ClientError(`ERR CLIENT LIST reply exceeds ${MAX_LIST_BYTES} bytes; filter by ID`);
  }
  session.reply.writeVerbatim(lines.join(''));
}

function parseKillFilter(option: string, request: Request, index: number, session: Session): Filter {
  const text = request.getText(index);
  switch (option) {
    case 'id': {
      const id = request.getIntegerAtLeast(1, index, 'ERR client-id should be greater than 0');
      return (client) => client.id === id;
    }
    case 'maxage': {
      const seconds = request.getInteger(index, 'ERR maxage is not an integer or out of range');
      if (seconds <= 0) throw new ClientError('ERR maxage should be greater than 0');
      return (client) => getSecondsSince(client, client.connectedAtMs) >= seconds;
    }
    case 'type':
      return parseTypeFilter(request, index);
    case 'addr':
      return ({ transport }) => transport.getConnectionInfo().address === text;
    case 'laddr':
      return ({ transport }) => transport.getConnectionInfo().localAddress === text;
    case 'user':
      if (!session.services.users.findByName(text)) throw new ClientError(`ERR No such user ${quoteText(text)}`);
      return ({ user }) => user.name === text;
    case 'skipme':
      if (request.getKeyword(index) === 'no') return () => true;
      if (request.getKeyword(index) === 'yes') return (client) => client !== session;
  }
  throw createSyntaxError();
}

/** Returns the number of clients closed. `session` itself is closed after its reply is sent. */
function closeMatchingClients(session: Session, filters: readonly Filter[]): number {
  const clients = session.services.sessions
    .listOldestFirst()
    .filter((client) => filters.every((filter) => filter(client)));
  for (const client of clients) {
    if (client === session) client.transport.closeAfterReplies();
    else client.transport.close();
  }
  return clients.length;
}

function handleClientKill(request: Request, session: Session): void {
  if (request.count === 3) {
    if (closeMatchingClients(session, [parseKillFilter('addr', request, 2, session)]) === 0) {
      throw new ClientError('ERR No such client');
    }
    session.reply.writeStatus('OK');
    return;
  }
  const filters = new Map<string, Filter>([['skipme', (client) => client !== session]]);
  for (let index = 2; index < request.count; index += 2) {
    if (index + 1 === request.count) throw createSyntaxError();
    const option = request.getKeyword(index);
    filters.set(option, parseKillFilter(option, request, index + 1, session));
  }
  session.reply.writeInteger(closeMatchingClients(session, [...filters.values()]));
}

function handleClientUnblock(request: Request, { reply, services }: Session): void {
  if (request.count > 4) throw createSubcommandSyntaxError(request);
  const reason = request.count === 4 ? request.getKeyword(3) : 'timeout';
  if (reason !== 'timeout' && reason !== 'error') {
    throw new ClientError('ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR');
  }
  const client = services.sessions.findById(request.getInteger(2));
  reply.writeInteger(client?.waiter ? 1 : 0);
  if (!client?.waiter) return;
  if (reason === 'error') client.replyWithError(new ClientError('UNBLOCKED client unblocked via CLIENT UNBLOCK'));
  else services.blockedReads.writeTimeoutReply(client);
  services.blockedReads.cancelWait(client);
  services.deferredPushes.addRecipient(client);
}

export const CLIENT_COMMANDS: SessionCommand[] = [
  defineCommand('client|info', 2, [], (_request, session) => session.reply.writeVerbatim(formatClientLine(session)), {
    help: ['', 'Describe this connection.'],
  }),
  defineCommand('client|list', -2, ['admin'], handleClientList, {
    help: ['[TYPE NORMAL|PUBSUB | ID <id> [<id> ...]]', 'Describe connections, one per line.'],
  }),
  defineCommand('client|kill', -3, ['admin'], handleClientKill, {
    help: [
      '[ID <id>] [TYPE NORMAL|PUBSUB] [USER <username>] [ADDR <ip:port>] [LADDR <ip:port>] [MAXAGE <seconds>] ' +
        '[SKIPME YES|NO]',
      'Close the connections that match every option.',
    ],
  }),
  defineCommand('client|unblock', -3, ['admin'], handleClientUnblock, {
    help: ['<id> [TIMEOUT|ERROR]', 'Unblock a connection.'],
  }),
];
