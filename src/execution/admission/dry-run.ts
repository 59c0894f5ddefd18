// A handler validates its request before its first effect, so a run that is interrupted at that effect shows whether
// the command would write.

import { ClientError } from '../../base/errors.ts';
import { getKeyRange, type Handler } from '../command.ts';
import type { TableEntry } from '../command-table.ts';
import { findKey, peekStream } from '../lookup.ts';
import type { Request } from '../request.ts';
import type { Session } from '../session.ts';
import { ValueReply } from '../value-reply.ts';

const FIRST_EFFECT = new Error('the dry run reached an effect');

const INTERRUPTING_LISTENER = {
  onEffect() {
    throw FIRST_EFFECT;
  },
};

/** Returns whether the command would commit an effect or fail its own capacity check. The reply is discarded. */
export function hasEffectInDryRun(
  session: Session,
  { command, handler }: TableEntry<Session>,
  request: Request,
): boolean {
  const { store, reply, canBlock, broker, log } = session;
  // Key expiry and deferred broker work run first, because they are not effects of the command.
  const [first, last] = getKeyRange(command, request);
  for (let index = first; index <= last; index++) findKey(session, request.getText(index));
  broker.runPostCommandHooks();

  const stream = first <= last ? peekStream(session, request.getText(first)) : undefined;
  const lastAutomaticId = stream?.lastAutomaticId;
  const { entriesAdded } = store;
  const { payloads } = log.writer;
  const payloadBytes = payloads.length;
  Object.assign(session, { reply: new ValueReply(() => []), canBlock: false });
  // The newest listener runs first, before the effect is logged or applied.
  const unsubscribe = store.subscribe(INTERRUPTING_LISTENER);
  try {
    (handler as Handler<Session>)(request, session);
    return false;
  } catch (error) {
    if (error === FIRST_EFFECT) return true;
    if (error instanceof ClientError) return error.message.startsWith('OOM ');
    throw error;
  } finally {
    Object.assign(session, { reply, canBlock });
    unsubscribe();
    store.entriesAdded = entriesAdded;
    // XADD and MR.ADD modify `lastAutomaticId` and `payloads` before they commit an effect.
    if (stream) stream.lastAutomaticId = lastAutomaticId;
    payloads.length = payloadBytes;
  }
}
