import { ClientError } from '../../base/errors.ts';
import type { Handler } from '../../execution/command.ts';
import { defineCommand, defineContainer } from '../../execution/command.ts';
import { createSubcommandSyntaxError } from '../../execution/errors.ts';
import { NameSearch, parsePatternArgument } from '../../execution/glob.ts';
import type { SubscriptionKind } from '../../execution/pubsub/subscribers.ts';
import { replyWithStrings, writeFieldName } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

function handlePublish(request: Request, session: Session): void {
  const { subscribers, limits } = session.services;
  const [channel, text] = request.getTextsFrom(1);
  const patterns = subscribers.patternIndex.findMatchingPatterns(channel, limits.patternStepsPerPublish);
  if (!patterns) {
    throw new ClientError(
      `ERR matching the channel against the subscribed patterns could take more than ${limits.patternStepsPerPublish} ` +
        'steps; use fewer patterns with a common prefix, or a shorter channel name',
    );
  }
  let count = sendToSubscribers(session, 'channel', channel, ['message', channel, text]);
  for (const pattern of patterns) {
    count += sendToSubscribers(session, 'pattern', pattern, ['pmessage', pattern, channel, text]);
  }
  session.reply.writeInteger(count);
}

function handleSpublish(request: Request, session: Session): void {
  const [channel, text] = request.getTextsFrom(1);
  session.reply.writeInteger(sendToSubscribers(session, 'shard', channel, ['smessage', channel, text]));
}

function sendToSubscribers(sender: Session, kind: SubscriptionKind, name: string, message: readonly string[]): number {
  const { subscribers, deferredPushes } = sender.services;
  const recipients = subscribers.listSubscribers(kind, name);
  for (const recipient of recipients) deferredPushes.sendMessage(sender, recipient, message);
  return recipients.length;
}

function createChannelsHandler(kind: SubscriptionKind): Handler<Session> {
  return (request, session) => {
    if (request.count > 3) throw createSubcommandSyntaxError(request);
    const { subscribers, limits } = session.services;
    const search = request.count === 3 ? new NameSearch(parsePatternArgument(request, 2, session), limits) : undefined;
    const channels = Array.from(subscribers[kind], ([name]) => name).filter(
      (name) => search?.matchesName(name) ?? true,
    );
    replyWithStrings(session.reply, channels);
  };
}

function createNumsubHandler(kind: SubscriptionKind): Handler<Session> {
  return (request, { reply, services: { subscribers } }) => {
    reply.writeArrayHeader(2 * (request.count - 2));
    for (const name of request.getTextsFrom(2))
      writeFieldName(reply, name).writeInteger(subscribers.countSubscribers(kind, name));
  };
}

export const PUBLISH_COMMANDS: SessionCommand[] = [
  defineCommand('publish', 3, ['pubsub', 'fast'], handlePublish, {
    channels: 'first',
    help: ['<channel> <message>', "Send a message to a channel's subscribers."],
  }),
  defineCommand('spublish', 3, ['pubsub', 'fast'], handleSpublish, {
    channels: 'first',
    help: ['<channel> <message>', "Send a message to a shard channel's subscribers."],
  }),
  defineContainer('pubsub', 'Inspect subscriptions.'),
  defineCommand('pubsub|channels', -2, ['pubsub'], createChannelsHandler('channel'), {
    help: ['[<pattern>]', 'List the channels that have subscribers.'],
  }),
  defineCommand('pubsub|numsub', -2, ['pubsub'], createNumsubHandler('channel'), {
    help: ['[<channel> ...]', "Count each channel's subscribers."],
  }),
  defineCommand(
    'pubsub|numpat',
    2,
    ['pubsub'],
    (_request, { reply, services }) => reply.writeInteger(services.subscribers.pattern.size),
    {
      help: ['', 'Count the patterns that have subscribers.'],
    },
  ),
  defineCommand('pubsub|shardchannels', -2, ['pubsub'], createChannelsHandler('shard'), {
    help: ['[<pattern>]', 'List the shard channels that have subscribers.'],
  }),
  defineCommand('pubsub|shardnumsub', -2, ['pubsub'], createNumsubHandler('shard'), {
    help: ['[<channel> ...]', "Count each shard channel's subscribers."],
  }),
];
