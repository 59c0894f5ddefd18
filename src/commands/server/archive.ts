import type { WaitResult } from '../../archive/archive-writer.ts';
import { ClientError, getErrorMessage, isSystemError, OperatorError } from '../../base/errors.ts';
import { toBytes } from '../../base/text.ts';
import { createReadOnlyError } from '../../execution/admission/admission.ts';
import { defineCommand } from '../../execution/command.ts';
import type { BlockingRead } from '../../execution/context.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';
import type { ArchiveReplication } from '../../replication/archive-replication.ts';

function requireArchive({ services: { archive } }: Session): ArchiveReplication {
  if (!archive) throw new ClientError('ERR there is no archive: start the daemon with --archive');
  return archive;
}

/** Replies 1 when all earlier writes are archived, 0 on timeout, or an error if data was lost. */
function handleWaitArchive(request: Request, session: Session): void {
  const { reply, store, services } = session;
  const timeoutMs = request.getTimeoutMs(1, store.nowMs);
  const archive = requireArchive(session);
  if (store.readOnlyReason) throw createReadOnlyError(store.readOnlyReason);
  let outcome: WaitResult | undefined;
  const cancelWait = archive.notifyWhenUploaded((result) => {
    outcome = result;
    services.blockedReads.expireWait(session);
  });
  const read: BlockingRead = {
    keys: [],
    groupName: undefined,
    tryRead: () => false,
    onTimeout() {
      if (store.readOnlyReason) session.replyWithError(createReadOnlyError(store.readOnlyReason));
      else if (typeof outcome !== 'object') reply.writeInteger(Number(outcome === 'archived'));
      else session.replyWithError(new ClientError(`ERR data is lost: ${toBytes(outcome.dataLoss)}`));
    },
    onWaiting: (isWaiting) => isWaiting || cancelWait(),
  };
  session.blockOnRead(read, timeoutMs);
}

function handlePromote(_request: Request, session: Session): void {
  const promotion = requireArchive(session)
    .promote()
    .catch((error) => {
      if (!(error instanceof OperatorError) && !isSystemError(error)) throw error;
      throw new ClientError(`ERR not promoted: ${toBytes(getErrorMessage(error))}`);
    });
  session.replyAfter(promotion, () => session.reply.writeStatus('OK'));
}

export const ARCHIVE_COMMANDS: SessionCommand[] = [
  defineCommand('mr.waitarchive', 2, ['blocking', 'no_multi'], handleWaitArchive, {
    substituteFor: 'waitaof',
    help: ['<timeout>', 'Wait until all earlier writes are in the archive.'],
  }),
  defineCommand('mr.promote', 1, ['admin', 'no_multi'], handlePromote, {
    help: ['', "Make this standby the archive's writer."],
  }),
];
