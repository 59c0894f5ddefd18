import { ClientError } from '../base/errors.ts';
import type { CapacityError } from '../storage/headroom.ts';
import { findAccessError, findExecAccessError } from './access/authorize.ts';
import {
  checkCommandCapacity,
  checkTransactionCapacity,
  createOomError,
  createReadOnlyError,
} from './admission/admission.ts';
import { getKeyRange, type Handler } from './command.ts';
import type { TableEntry } from './command-table.ts';
import type { Request } from './request.ts';
import type { Session } from './session.ts';
import type { Transaction } from './transaction-queue.ts';

const ALLOWED_WHILE_SUBSCRIBED = /^(?:[ps]?(?:un)?subscribe|ping|quit|reset)$/;

/**
 * Runs one client command, then serves the affected subscribers and blocked reads. The caller must call
 * `services.timer.pause()` after the last command of a pipeline.
 */
export function dispatchCommand(session: Session, request: Request): void {
  const { store, services, transaction } = session;
  store.dependsOnBatch = 0;
  try {
    const entry = services.table.resolveEntry(request);
    session.lastCommand = entry;
    const rejection = findAccessError(session, entry, request) ?? findContextError(session, entry);
    if (rejection) rejectCommand(entry, rejection);
    const capacityError =
      transaction && entry.command.name === 'exec'
        ? checkExecCapacity(session, transaction)
        : checkCommandCapacity(session, entry, request);
    if (capacityError && services.admissionQueue.tryDeferCommand(session, request, capacityError)) return;
    if (capacityError) rejectCommand(entry, createOomError(capacityError));
    if (transaction && !entry.command.bypassesQueue) {
      services.timer.pause();
      transaction.enqueueCommand(entry, request);
      session.reply.writeStatus('QUEUED');
    } else {
      runCommand(session, entry, request);
    }
  } catch (error) {
    services.timer.pause();
    const isExec = services.table.findTopLevel(request)?.command.name === 'exec';
    session.replyWithError(isExec ? abortTransaction(session, error) : error);
    if (transaction) transaction.isAborted = true;
  }
  session.deferredCommand = undefined;
  session.reply.end(store.dependsOnBatch);
  runPostCommandHooks(session);
}

export function executeQueuedCommand(session: Session, entry: TableEntry<Session>, request: Request): void {
  const rejection = findExecAccessError(session, entry, request);
  if (rejection) {
    entry.rejectedCalls++;
    session.replyWithError(rejection);
  } else {
    runCommand(session, entry, request);
  }
}

/** Skips the capacity check if the transaction is aborted or a watched key has changed, as EXEC then runs nothing. */
function checkExecCapacity(session: Session, { isAborted, queued }: Transaction<Session>): CapacityError | undefined {
  return isAborted || session.watch?.hasChanged ? undefined : checkTransactionCapacity(session, queued);
}

function findContextError(session: Session, { command, usageClass }: TableEntry): ClientError | undefined {
  const { readOnlyReason } = session.store;
  if (readOnlyReason) {
    const queued = command.name === 'exec' ? session.transaction?.queued : undefined;
    if (usageClass || queued?.some(([entry]) => entry.usageClass)) return createReadOnlyError(readOnlyReason);
  }
  if (session.transaction && command.flags.includes('no_multi')) {
    return new ClientError('ERR Command not allowed inside a transaction');
  }
  // In RESP2 a message is indistinguishable from a reply, so a subscriber may run only a few commands.
  if (!session.isInSubscribedMode || ALLOWED_WHILE_SUBSCRIBED.test(command.name)) return undefined;
  return new ClientError(
    `ERR Can't execute '${command.name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context`,
  );
}

function runCommand(session: Session, entry: TableEntry<Session>, request: Request): void {
  const { timer, slowLog } = session.services;
  const isRepeat = timer.tryCountRepeat(entry, request);
  const startedMs = isRepeat ? 0 : timer.start();
  let hasFailed = false;
  try {
    (entry.handler as Handler<Session>)(request, session);
    if (entry.isRead) countHits(session, entry, request);
  } catch (error) {
    session.replyWithError(error);
    entry.failedCalls++;
    hasFailed = true;
  }
  entry.calls++;
  if (!isRepeat) slowLog.recordIfSlow(session, entry.command, request, timer.stop(entry, startedMs), hasFailed);
}

function countHits(
  { store, database, services: { statistics } }: Session,
  entry: TableEntry<Session>,
  request: Request,
): void {
  const keys = store.keyspace.databases[database];
  const [first, last] = getKeyRange(entry.command, request);
  for (let index = first; index <= last; index++) {
    if (keys.get(request.getText(index))) statistics.keyHits++;
    else statistics.keyMisses++;
  }
}

function runPostCommandHooks(session: Session): void {
  const { deferredPushes, blockedReads, timer } = session.services;
  const { isPending } = deferredPushes;
  const blockedBefore = blockedReads.count;
  if (isPending) deferredPushes.flushPushes(session);
  session.store.serveBlockedClients();
  if (isPending || blockedReads.count !== blockedBefore) timer.pause();
}

function rejectCommand(entry: TableEntry<Session>, error: ClientError): never {
  entry.rejectedCalls++;
  throw error;
}

function abortTransaction(session: Session, error: unknown): unknown {
  if (!(error instanceof ClientError)) return error;
  session.endTransaction();
  return new ClientError(`EXECABORT Transaction discarded because of: ${error.message.replace(/^ERR /, '')}`);
}
