// Canonicalizes replies whose order is unspecified or that contain process-specific values.

import { type Frame, toReply } from '../../../src/client/decoder.ts';
import { getItems } from './expectation.ts';

/** The comparable fields of CLIENT INFO. The others are IDs, addresses, ages and buffer sizes. */
const CLIENT_FIELDS = /\b(?:name|flags|db|sub|psub|ssub|multi|watch|cmd|user|resp|lib-name|lib-ver)=\S*/g;

const compareBytes = (a: Frame, b: Frame): number => Buffer.compare(a.bytes, b.bytes);

export function getCommandName([name, subcommand = '']: string[]): string {
  return (/^(?:xinfo|client|pubsub|memory)$/i.test(name) ? `${name} ${subcommand}` : name).toUpperCase();
}

/** Converts `reply` to `command` into its canonical form, in place. */
export function canonicalizeReply(command: string[], reply: Frame): void {
  if (reply.type === '-' || reply.type === '+') return;
  switch (getCommandName(command)) {
    case 'KEYS':
    case 'PUBSUB CHANNELS':
    case 'PUBSUB SHARDCHANNELS':
      reply.items?.sort(compareBytes);
      break;
    case 'CLIENT INFO':
    case 'CLIENT LIST': {
      const lines = String(reply.bytes).split(/^txt:|\n/);
      reply.bytes = Buffer.from(String(lines.map((line) => line.match(CLIENT_FIELDS)?.join(' ')).sort()));
    }
  }
}

/**
 * Sorts `frames` with unspecified order: the patterns that one message matched, and the names in an unsubscribe-all.
 */
export function sortPushes(commands: string[][], frames: Frame[]): void {
  const unsubscribesAll = commands.some((command) => command.length === 1 && /unsubscribe$/i.test(command[0]));
  const unordered = new Map<string, Frame[][]>();
  for (const items of frames.map(getItems)) {
    const [kind, name, channel, message] = items.map((item) => toReply(item));
    if (name === null) continue;
    if (kind !== 'pmessage' && !(unsubscribesAll && String(kind).endsWith('unsubscribe'))) continue;
    const batch = JSON.stringify(kind === 'pmessage' ? [channel, message] : kind);
    unordered.set(batch, [...(unordered.get(batch) ?? []), items]);
  }
  for (const batch of unordered.values()) {
    const names = batch.map(([, name]) => name).sort(compareBytes);
    for (const [index, items] of batch.entries()) items[1] = names[index];
  }
}
