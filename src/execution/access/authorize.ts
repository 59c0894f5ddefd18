import { ClientError } from '../../base/errors.ts';
import type { TableEntry } from '../command-table.ts';
import type { Request } from '../request.ts';
import type { Session } from '../session.ts';
import type { Denial } from './permissions.ts';
import { findSelectedDatabase } from './permissions.ts';

const EXEC_DENIAL_REASONS: Record<Denial, string> = {
  database: 'access the database',
  command: 'execute the command or subcommand',
  key: 'touch the specified keys',
  channel: 'access one of the channels used as arguments',
};

export function findAccessError(session: Session, entry: TableEntry, request: Request): ClientError | undefined {
  if (isExemptFromAcl(session, entry)) return undefined;
  if (session.mustAuthenticate) return new ClientError('NOAUTH Authentication required.');
  const { transaction } = session;
  const database = (transaction && session.queuedDatabase) ?? session.database;
  const denial = findAndCountDenial(session, entry, request, database);
  if (!denial) session.queuedDatabase = transaction && (findSelectedDatabase(entry, request) ?? database);
  if (denial === 'database') return new ClientError('NOPERM No permissions to access database');
  if (denial !== 'command') return denial && new ClientError(`NOPERM No permissions to access a ${denial}`);
  return new ClientError(
    `NOPERM User ${session.user.name} has no permissions to run the '${entry.command.name}' command`,
  );
}

/** Rechecks a queued command during EXEC, because an earlier AUTH in the transaction may have changed the user. */
export function findExecAccessError(session: Session, entry: TableEntry, request: Request): ClientError | undefined {
  const denial = isExemptFromAcl(session, entry)
    ? undefined
    : findAndCountDenial(session, entry, request, session.database);
  if (!denial) return undefined;
  return new ClientError(
    'NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This command ' +
      `is no longer allowed for the following reason: no permission to ${EXEC_DENIAL_REASONS[denial]}`,
  );
}

function isExemptFromAcl({ isAuthenticated, user }: Session, { command }: TableEntry): boolean {
  return (isAuthenticated && user.isUnrestricted) || command.flags.includes('no_auth');
}

function findAndCountDenial(
  { user, services }: Session,
  entry: TableEntry,
  request: Request,
  database: number,
): Denial | undefined {
  const denial = user.findDenial(entry, request, database);
  if (denial) services.statistics.denials[denial]++;
  return denial;
}
