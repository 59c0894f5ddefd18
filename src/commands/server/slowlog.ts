import { defineCommand, defineContainer } from '../../execution/command.ts';
import { createSubcommandSyntaxError } from '../../execution/errors.ts';
import { replyWithStrings } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

const DEFAULT_COUNT = 10;
function handleSlowlogGet(request: Request, { reply, services }: Session): void {
  const invalidCountError = 'ERR count should be greater than or equal to -1';
  if (request.count > 3) throw createSubcommandSyntaxError(request);
  const count = request.count === 3 ? request.getIntegerAtLeast(-1, 2, invalidCountError) : DEFAULT_COUNT;
  const commands = services.slowLog.listNewest(count < 0 ? Infinity : count);
  reply.writeArrayHeader(commands.length);
  for (const { id, atSeconds, microseconds, args, address, clientName } of commands) {
    reply.writeArrayHeader(6);
    for (const value of [id, atSeconds, microseconds]) reply.writeInteger(value);
    replyWithStrings(reply, args);
    reply.writeBulk(address);
    reply.writeBulk(clientName);
  }
}

function handleSlowlogReset(_request: Request, { reply, services }: Session): void {
  services.slowLog.clear();
  reply.writeStatus('OK');
}

export const SLOW_LOG_COMMANDS: SessionCommand[] = [
  defineContainer('slowlog', 'Inspect the slow log.'),
  defineCommand('slowlog|get', -2, ['admin'], handleSlowlogGet, {
    help: ['[<count>]', 'List slow commands, newest first: 10 by default, or all for -1.'],
  }),
  defineCommand(
    'slowlog|len',
    2,
    ['admin'],
    (_request, { reply, services }) => reply.writeInteger(services.slowLog.size),
    { help: ['', 'Count the slow log entries.'] },
  ),
  defineCommand('slowlog|reset', 2, ['admin'], handleSlowlogReset, { help: ['', 'Clear the slow log.'] }),
];
