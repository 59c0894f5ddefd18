// A write is admitted before its first effect, using upper bounds on the bytes that it logs and allocates:
//
// 1. A request of linear cost that fits in the credit is admitted without a key lookup.
// 2. Otherwise its cost is estimated from the keyspace, and compared with the headroom of its usage class.
// 3. If it does not fit, a dry run checks for effects. A command with none runs normally.
//
// A transaction is admitted as a whole. While disk space is being reclaimed, a write is deferred instead of rejected.
import { ClientError } from '../../base/errors.ts';
import type { CapacityError, Headroom, SpaceUsageClass } from '../../storage/headroom.ts';
import { findExecAccessError } from '../access/authorize.ts';
import { getKeyRange } from '../command.ts';
import type { TableEntry } from '../command-table.ts';
import type { Request } from '../request.ts';
import type { Session } from '../session.ts';
import { hasEffectInDryRun } from './dry-run.ts';
import { CostEstimate } from './estimate.ts';

/** The maximum log overhead of a linear-cost command, in addition to twice its request size. */
const LOG_BYTES_PER_COMMAND = 256;
const LOG_BYTES_PER_ARGUMENT = 160;

type Commands = ReadonlyArray<[TableEntry<Session>, Request]>;

/** The message starts with Redis's exact OOM text, because some clients retry only on that text. */
export function createOomError({ reason }: Pick<CapacityError, 'reason'>): ClientError {
  return new ClientError(`OOM command not allowed when used memory > 'maxmemory'. ${reason}.`);
}

/** The message starts with Redis's exact READONLY text, because clients use that text to detect a replica. */
export function createReadOnlyError(reason: string): ClientError {
  return new ClientError(`READONLY You can't write against a read only replica. Here ${reason}.`);
}

export function checkCommandCapacity(
  session: Session,
  entry: TableEntry<Session>,
  request: Request,
): CapacityError | undefined {
  const { costModel } = entry;
  if (!costModel) return undefined;
  const isLinear = costModel.isSelfLimiting || costModel.isLinear(request);
  if (isLinear && session.capacity.hasAmpleCapacity(getLinearLogBytes(request))) return undefined;
  return findCapacityError(session, [[entry, request]], false);
}

export function checkTransactionCapacity(session: Session, queued: Commands): CapacityError | undefined {
  let logBytes = 0;
  for (const [{ costModel }, request] of queued) {
    if (!costModel) continue;
    if (!costModel.isLinear(request)) return findCapacityError(session, queued, true);
    logBytes += getLinearLogBytes(request);
  }
  if (logBytes === 0 || session.capacity.hasAmpleCapacity(logBytes)) return undefined;
  return findCapacityError(session, queued, true);
}

export function getLinearLogBytes(request: Request): number {
  return LOG_BYTES_PER_COMMAND + LOG_BYTES_PER_ARGUMENT * request.count + 2 * request.spanBytes;
}

/** Adds the cost of `commands`, in order, to `estimate`. `visitWrite` overrides how each write is added. */
export function estimateCost(
  session: Session,
  estimate: CostEstimate,
  commands: Commands,
  visitWrite = (entry: TableEntry<Session>, request: Request): void => estimate.addCommand(entry, request),
): CostEstimate {
  const { database } = session;
  try {
    for (const [entry, request] of commands) {
      if (entry.costModel) visitWrite(entry, request);
      // SELECT commits no effect, so its dry run updates `session.database` unless it fails.
      else if (entry.command.name === 'select' && !findExecAccessError(session, entry, request))
        hasEffectInDryRun(session, entry, request);
    }
  } finally {
    session.database = database;
  }
  return estimate;
}

function findCapacityError(session: Session, commands: Commands, isTransaction: boolean): CapacityError | undefined {
  const { capacity, limits } = session;
  const total = new CostEstimate(session, { isTransaction, isPrecise: false });
  // `total` allocates memory per key, so estimation stops when `total.memoryBytes` exceeds the limit.
  const isAboveLimit = (): boolean => total.memoryBytes > limits.maxMemoryBytes;
  estimateCost(session, total, commands, (entry, request) => {
    if (!isAboveLimit()) total.addCommand(entry, request);
  });
  if (capacity.tryDebit(total.logBytes, total.memoryBytes)) return undefined;
  const headroom = capacity.measureHeadroom(total);
  // If `total` fits in the headroom of `grow`, the strictest usage class, no per-command check is needed.
  if (!isAboveLimit() && !headroom.findCapacityError('grow', total)) return undefined;
  const findFirstError = (isPrecise: boolean): CapacityError | undefined =>
    findFirstCapacityError(session, new CostEstimate(session, { isTransaction, isPrecise }), commands, headroom);
  return findFirstError(false) && findFirstError(true);
}

/** Returns the error for the first command whose cumulative cost exceeds the headroom of its usage class. */
function findFirstCapacityError(
  session: Session,
  estimate: CostEstimate,
  commands: Commands,
  headroom: Headroom,
): CapacityError | undefined {
  let capacityError: CapacityError | undefined;
  estimateCost(session, estimate, commands, (entry, request) => {
    if (capacityError || (estimate.isPrecise && isNoOp(session, estimate, entry, request))) return;
    const { logBytes } = estimate;
    estimate.addCommand(entry, request);
    if (estimate.logBytes === logBytes || !headroom.findCapacityError(entry.usageClass as SpaceUsageClass, estimate))
      return;
    capacityError = headroom.findCapacityError(getEffectiveUsageClass(session, entry, request), estimate);
  });
  return capacityError;
}

/**
 * Returns true if a dry run of `request` commits no effect. Returns false if an earlier command of the transaction
 * writes one of its keys, because the dry run sees only the state before the transaction.
 */
function isNoOp(session: Session, estimate: CostEstimate, entry: TableEntry<Session>, request: Request): boolean {
  const { command, costModel } = entry;
  const [first, last] = getKeyRange(command, request);
  if (estimate.isTransaction) {
    if (first > last || costModel?.isSelfLimiting || command.findOtherKey?.(request) !== undefined) return false;
    for (let index = first; index <= last; index++) if (estimate.isWritten(request.getText(index))) return false;
  }
  return !hasEffectInDryRun(session, entry, request);
}

function getEffectiveUsageClass(
  session: Session,
  { command, usageClass }: TableEntry<Session>,
  request: Request,
): SpaceUsageClass {
  try {
    if (command.isShrinkOnly?.(request, session)) return 'discard';
    if (command.isSpaceNeutral?.(request, session)) return 'spaceNeutral';
  } catch (error) {
    // A ClientError is ignored here, because the command's handler throws it again.
    if (!(error instanceof ClientError)) throw error;
  }
  return usageClass as SpaceUsageClass;
}
