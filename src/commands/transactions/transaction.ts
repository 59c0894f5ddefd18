import { ClientError } from '../../base/errors.ts';
import { ALL_KEYS, defineCommand } from '../../execution/command.ts';
import { executeQueuedCommand } from '../../execution/dispatch.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';
import { Transaction } from '../../execution/transaction-queue.ts';

function handleMulti(_request: Request, session: Session): void {
  if (session.transaction) throw new ClientError('ERR MULTI calls can not be nested');
  session.transaction = new Transaction();
  session.reply.writeStatus('OK');
}

/** The queued commands run synchronously, so their effects share one batch and are atomic across a crash. */
function handleExec(_request: Request, session: Session): void {
  const transaction = requireTransaction(session, 'EXEC');
  const { watch, store, reply } = session;
  session.transaction = undefined;
  try {
    // `store.find` removes an expired key, and delays the reply until the key's last batch is committed.
    for (const [database, name] of watch?.keys ?? []) store.find(database, name);
    session.services.watches.unwatchAll(session);
    if (transaction.isAborted) throw new ClientError('EXECABORT Transaction discarded because of previous errors.');
    if (watch?.hasChanged) {
      reply.writeNilArray();
      return;
    }
    reply.writeArrayHeader(transaction.queued.length);
    session.canBlock = false;
    for (const [entry, request] of transaction.queued) executeQueuedCommand(session, entry, request);
    session.canBlock = true;
  } finally {
    transaction.releaseBlock();
  }
}

function handleDiscard(_request: Request, session: Session): void {
  requireTransaction(session, 'DISCARD');
  session.endTransaction();
  session.reply.writeStatus('OK');
}

function requireTransaction({ transaction }: Session, commandName: string): Transaction<Session> {
  if (!transaction) throw new ClientError(`ERR ${commandName} without MULTI`);
  return transaction;
}

function handleWatch(request: Request, session: Session): void {
  if (session.transaction) throw new ClientError('ERR WATCH inside MULTI is not allowed');
  for (let index = 1; index < request.count; index++) {
    const name = request.getText(index);
    // Remove the key now if it has expired, so that the removal does not abort the transaction.
    session.store.find(session.database, name);
    session.services.watches.add(session, name);
  }
  session.reply.writeStatus('OK');
}

function handleUnwatch(_request: Request, session: Session): void {
  session.services.watches.unwatchAll(session);
  session.reply.writeStatus('OK');
}

export const TRANSACTION_COMMANDS: SessionCommand[] = [
  defineCommand('multi', 1, ['fast'], handleMulti, { bypassesQueue: true, help: ['', 'Start queueing commands.'] }),
  defineCommand('exec', 1, [], handleExec, { bypassesQueue: true, help: ['', 'Run the queued commands atomically.'] }),
  defineCommand('discard', 1, ['fast'], handleDiscard, {
    bypassesQueue: true,
    help: ['', 'Discard the queued commands.'],
  }),
  defineCommand('watch', -2, ['fast'], handleWatch, {
    keys: ALL_KEYS,
    keyAccess: 'name',
    bypassesQueue: true,
    help: ['<key> [<key> ...]', 'Abort the next EXEC if any of the keys changes first.'],
  }),
  defineCommand('unwatch', 1, ['fast'], handleUnwatch, { help: ['', 'Stop watching keys.'] }),
];
