import { ClientError } from '../../base/errors.ts';
import { defineCommand, defineContainer } from '../../execution/command.ts';
import { createArityError, quoteText } from '../../execution/errors.ts';
import { checkName } from '../../execution/lookup.ts';
import { replyWithFields, replyWithOptionalString, replyWithStrings, writeFieldName } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';
import { AUTH_COMMAND, authenticateSession } from '../server/acl.ts';
import { REDIS_VERSION } from '../server/info.ts';

const PRINTABLE = /^[!-~]*$/;
const NOT_PRINTABLE = 'cannot contain spaces, newlines or special characters.';

function handlePing(request: Request, { reply, isInSubscribedMode }: Session): void {
  if (request.count > 2) throw createArityError('ping');
  if (isInSubscribedMode) replyWithStrings(reply, ['pong', request.count === 2 ? request.getText(1) : '']);
  else if (request.count === 2) reply.writeBulk(request.getText(1));
  else reply.writeStatus('PONG');
}

function handleQuit(_request: Request, { reply, transport }: Session): void {
  reply.writeStatus('OK');
  transport.closeAfterReplies();
}

function handleSelect(request: Request, session: Session): void {
  const database = request.getInteger(1);
  if (database !== (database | 0)) {
    throw new ClientError('ERR value is out of range, value must between -2147483648 and 2147483647');
  }
  if (database < 0 || database >= session.limits.databases) throw new ClientError('ERR DB index is out of range');
  session.database = database;
  session.reply.writeStatus('OK');
}

function parseClientName(request: Request, index: number, session: Session): string {
  const name = request.getText(index);
  checkName(session, 'client', name);
  if (!PRINTABLE.test(name)) throw new ClientError(`ERR Client names ${NOT_PRINTABLE}`);
  return name;
}

function handleHello(request: Request, session: Session): void {
  const { reply } = session;
  const protocol =
    request.count > 1
      ? request.getInteger(1, 'ERR Protocol version is not an integer or out of range')
      : reply.protocol;
  if (protocol !== 2 && protocol !== 3) throw new ClientError('NOPROTO unsupported protocol version');
  let { name } = session;
  let credentialsIndex = 0;
  for (let index = 2; index < request.count; index++) {
    const option = request.getKeyword(index);
    if (option === 'auth' && index + 2 < request.count) {
      credentialsIndex = index + 1;
      index += 2;
    } else if (option === 'setname' && index + 1 < request.count) {
      name = parseClientName(request, ++index, session);
    } else {
      throw new ClientError(`ERR Syntax error in HELLO option ${quoteText(request.getText(index))}`);
    }
  }
  if (credentialsIndex > 0)
    authenticateSession(session, request.getText(credentialsIndex), request.getText(credentialsIndex + 1));
  if (session.mustAuthenticate) {
    throw new ClientError(
      'NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> ' +
        '<pass> option can be used to authenticate the client and select the RESP protocol version at the same time',
    );
  }
  session.name = name;
  reply.protocol = protocol;
  const role = session.store.readOnlyReason ? 'replica' : 'master';
  const fields = { server: 'redis', version: REDIS_VERSION, proto: protocol, id: session.id, mode: 'standalone', role };
  replyWithFields(reply, fields, 1);
  writeFieldName(reply, 'modules').writeArrayHeader(0);
}

function handleClientSetName(request: Request, session: Session): void {
  session.name = parseClientName(request, 2, session);
  session.reply.writeStatus('OK');
}

function handleClientSetInfo(request: Request, session: Session): void {
  const [attribute, value] = request.getTextsFrom(2);
  const isName = request.getKeyword(2) === 'lib-name';
  if (!isName && request.getKeyword(2) !== 'lib-ver')
    throw new ClientError(`ERR Unrecognized option ${quoteText(attribute)}`);
  checkName(session, 'client', value);
  if (!PRINTABLE.test(value)) throw new ClientError(`ERR ${attribute} ${NOT_PRINTABLE}`);
  if (isName) session.libraryName = value;
  else session.libraryVersion = value;
  session.reply.writeStatus('OK');
}

function handleReset(_request: Request, session: Session): void {
  const { users } = session.services;
  session.cancelWaitAndSubscriptions();
  session.endTransaction();
  session.setUser(users.default, users.isDefaultPasswordless);
  session.database = 0;
  session.name = '';
  session.reply.protocol = 2;
  session.reply.writeStatus('RESET');
}

export const CONNECTION_COMMANDS: SessionCommand[] = [
  defineCommand('ping', -1, ['fast'], handlePing, { help: ['[<message>]', 'Check the connection.'] }),
  defineCommand('echo', 2, ['fast'], (request, { reply }) => reply.writeBulk(request.getText(1)), {
    help: ['<message>', 'Return the message.'],
  }),
  defineCommand('quit', -1, ['fast', 'no_auth'], handleQuit, {
    bypassesQueue: true,
    help: ['', 'Close the connection.'],
  }),
  defineCommand('reset', 1, ['fast', 'no_auth'], handleReset, {
    bypassesQueue: true,
    help: ['', 'Reset the connection state.'],
  }),
  defineCommand('select', 2, ['fast'], handleSelect, { help: ['<index>', 'Select a database.'] }),
  AUTH_COMMAND,
  defineCommand('hello', -1, ['fast', 'no_auth'], handleHello, {
    help: [
      '[<protocol> [AUTH <username> <password>] [SETNAME <name>]]',
      'Choose RESP2 or RESP3, and describe the server.',
    ],
  }),
  defineContainer('client', 'Inspect and manage connections.'),
  defineCommand('client|id', 2, [], (_request, { reply, id }) => reply.writeInteger(id), {
    help: ['', "Return this connection's ID."],
  }),
  defineCommand('client|setname', 3, [], handleClientSetName, { help: ['<name>', 'Name this connection.'] }),
  defineCommand(
    'client|getname',
    2,
    [],
    (_request, { reply, name }) => replyWithOptionalString(reply, name || undefined),
    { help: ['', "Return this connection's name."] },
  ),
  defineCommand('client|setinfo', 4, [], handleClientSetInfo, {
    help: ['LIB-NAME|LIB-VER <value>', "Record the client library's name or version."],
  }),
];
