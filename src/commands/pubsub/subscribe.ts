import { ClientError } from '../../base/errors.ts';
import type { Handler } from '../../execution/command.ts';
import { defineCommand } from '../../execution/command.ts';
import { parsePatternArgument } from '../../execution/glob.ts';
import type { SubscriptionKind } from '../../execution/pubsub/subscribers.ts';
import { replyWithOptionalString } from '../../execution/reply.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

function createSubscribeHandler(kind: SubscriptionKind, commandName: string): Handler<Session> {
  return (request, session) => {
    if (kind === 'shard' && !session.canBlock) {
      throw new ClientError("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client");
    }
    const { channelBytes } = session.limits;
    const names = request.getTextsFrom(1);
    for (const [index, name] of names.entries()) {
      if (kind === 'pattern') parsePatternArgument(request, index + 1, session);
      else if (name.length > channelBytes) {
        throw new ClientError(`ERR a channel name may have at most ${channelBytes} bytes`);
      }
    }
    for (const name of names) {
      session.services.subscribers.add(session, kind, name);
      writeConfirmation(commandName, session, kind, name);
    }
  };
}

function createUnsubscribeHandler(kind: SubscriptionKind, commandName: string): Handler<Session> {
  return (request, session) => {
    const names = request.count > 1 ? request.getTextsFrom(1) : [...(session.subscriptions?.[kind] ?? [])];
    for (const name of names) {
      session.services.subscribers.remove(session, kind, name);
      writeConfirmation(commandName, session, kind, name);
    }
    if (names.length === 0) writeConfirmation(commandName, session, kind, undefined);
  };
}

/** The count in the reply is that of shard channels if `kind` is `shard`, and otherwise of channels and patterns. */
function writeConfirmation(
  commandName: string,
  { reply, subscriptions }: Session,
  kind: SubscriptionKind,
  name: string | undefined,
): void {
  const countSubscriptions = (countedKind: SubscriptionKind): number => subscriptions?.[countedKind].size ?? 0;
  reply.writePushHeader(3);
  reply.writeBulk(commandName);
  replyWithOptionalString(reply, name);
  reply.writeInteger(
    kind === 'shard' ? countSubscriptions('shard') : countSubscriptions('channel') + countSubscriptions('pattern'),
  );
}

function createSubscriptionCommands(prefix: string, kind: SubscriptionKind, description: string): SessionCommand[] {
  const argument = kind === 'pattern' ? '<pattern>' : '<channel>';
  return [
    defineCommand(`${prefix}subscribe`, -2, ['pubsub'], createSubscribeHandler(kind, `${prefix}subscribe`), {
      channels: kind === 'pattern' ? 'patterns' : 'names',
      help: [`${argument} [${argument} ...]`, `Subscribe to ${description}.`],
    }),
    defineCommand(`${prefix}unsubscribe`, -1, ['pubsub'], createUnsubscribeHandler(kind, `${prefix}unsubscribe`), {
      help: [`[${argument} ...]`, `Unsubscribe from the given ${description}, or from all.`],
    }),
  ];
}

export const SUBSCRIBE_COMMANDS: SessionCommand[] = [
  ...createSubscriptionCommands('', 'channel', 'channels'),
  ...createSubscriptionCommands('p', 'pattern', 'channel patterns'),
  ...createSubscriptionCommands('s', 'shard', 'shard channels'),
];
