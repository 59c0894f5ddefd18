import { ClientError } from '../../base/errors.ts';
import { createReadOnlyError } from '../../execution/admission/admission.ts';
import { defineCommand } from '../../execution/command.ts';
import type { BlockingRead } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

function handleSave(_request: Request, session: Session): void {
  session.replyAfter(session.services.storage.snapshots.takeSnapshot(), (failure) => {
    if (failure) session.reply.writeError(`ERR the snapshot was not written: ${failure}`);
    else session.reply.writeStatus('OK');
  });
}

/** If a snapshot is in progress, BGSAVE schedules another snapshot instead of failing. */
function handleBgsave(request: Request, session: Session): void {
  if (request.count > 2 || (request.count === 2 && request.getKeyword(1) !== 'schedule')) throw createSyntaxError();
  startSnapshot(session, 'Background saving');
}

function handleBgrewriteaof(_request: Request, session: Session): void {
  startSnapshot(session, 'Background append only file rewriting');
}

function startSnapshot({ services, store, reply, canBlock }: Session, title: string): void {
  if (store.readOnlyReason) throw createReadOnlyError(store.readOnlyReason);
  void services.storage.snapshots.takeSnapshot();
  reply.writeStatus(`${title} ${canBlock ? 'started' : 'scheduled'}`);
}

function handleLastsave(_request: Request, { services, reply }: Session): void {
  reply.writeInteger(Math.floor(services.storage.getStats().lastSnapshotAtMs / 1000));
}

/** WAITAOF syncs under every fsync policy. A nonzero `numreplicas` always waits until the timeout. */
function handleWaitaof(request: Request, session: Session): void {
  const { reply, store } = session;
  const { writer } = session.log;
  if (![0, 1].includes(request.getInteger(1)))
    throw new ClientError('ERR value is out of range, value must between 0 and 1');
  const replicas = request.getIntegerAtLeast(0, 2, 'ERR value is out of range, must be positive');
  const timeoutMs = request.getTimeoutMs(3, store.nowMs);
  let isSynced = false;
  const writeReply = (): void => {
    reply.writeArrayHeader(2);
    reply.writeInteger(Number(isSynced));
    reply.writeInteger(0);
  };
  if (!session.canBlock) {
    // `getDatabase` delays the reply until the last batch commits, which implies a sync only if the policy is `always`.
    store.getDatabase(session.database);
    isSynced = writer.policy === 'always';
    writeReply();
    return;
  }
  const read: BlockingRead = { keys: [], groupName: undefined, tryRead: () => false, onTimeout: writeReply };
  session.blockOnRead(read, timeoutMs);
  const onSynced = (): void => {
    isSynced = true;
    if (replicas === 0 && session.waiter?.read === read) session.services.blockedReads.expireWait(session);
  };
  // A failed sync stops the daemon, so the connection is closed without a reply.
  writer.waitForSync().then(onSynced, () => session.transport.close());
}

/** A graceful shutdown always syncs, so SAVE and NOSAVE are only validated. */
function handleShutdown(request: Request, { services, transport }: Session): void {
  const options = new Set(request.getTextsFrom(1).map((option) => option.toLowerCase()));
  if (options.size === 1 && options.has('abort')) throw new ClientError('ERR No shutdown in progress.');
  const isKnown = [...options].every((option) => ['nosave', 'save', 'now', 'force'].includes(option));
  if (!isKnown || (options.has('save') && options.has('nosave'))) throw createSyntaxError();
  transport.closeAfterReplies();
  services.shutDown();
}

export const PERSISTENCE_COMMANDS: SessionCommand[] = [
  defineCommand('save', 1, ['admin', 'no_multi'], handleSave, { help: ['', 'Write a snapshot, and wait for it.'] }),
  defineCommand('bgsave', -1, ['admin'], handleBgsave, { help: ['[SCHEDULE]', 'Start a snapshot.'] }),
  defineCommand('bgrewriteaof', 1, ['admin'], handleBgrewriteaof, { help: ['', 'Start a snapshot.'] }),
  defineCommand('lastsave', 1, ['fast'], handleLastsave, { help: ['', 'Return the time of the last snapshot.'] }),
  defineCommand('waitaof', 4, ['blocking'], handleWaitaof, {
    help: ['<numlocal> <numreplicas> <timeout>', 'Wait until all earlier writes are synced.'],
  }),
  defineCommand('shutdown', -1, ['admin', 'no_multi'], handleShutdown, {
    help: ['[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]', 'Sync everything and stop.'],
  }),
];
