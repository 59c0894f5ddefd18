// MR.REDRIVE turns a dead letter into an unowned pending row, which the group's policy redelivers. The fields are
// copied to the group's internal stream, so the row does not depend on the source entry.

import { ClientError } from '../../base/errors.ts';
import { FIRST_TIME_ID } from '../../broker/age-limit.ts';
import { parseDeadLetter } from '../../broker/dead-letters.ts';
import { type LoadedEntry, loadEntries } from '../../broker/load-entries.ts';
import { ENTRIES_PER_STEP } from '../../broker/task.ts';
import { createOomError, createReadOnlyError } from '../../execution/admission/admission.ts';
import { createSelfLimitingModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { parseIdArguments } from '../../execution/id-arguments.ts';
import { findKey, requireStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import type { Entry } from '../../index/entry-record.ts';
import { tryParseIdText } from '../../index/id-parser.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import { POLICY_BYTES, TIMER_BYTES } from '../../keyspace/usage-stats.ts';
import { CorruptDataError } from '../../log/log-reader.ts';
import type { Group } from '../../types/stream/group.ts';
import { MINIMAL_POLICY } from '../../types/stream/rules.ts';
import { Stream } from '../../types/stream/stream.ts';

/** The log bytes per dead letter, excluding its fields: the pending row, the internal entry and the deletion. */
const LOG_OVERHEAD_BYTES = 256;
/** The memory per dead letter, for the pending row and a new internal stream. */
const MEMORY_BYTES = 2048;

class Redrive {
  private readonly context: CommandContext;
  private readonly deadLetters: Stream;
  private readonly maxCount: number;
  private readonly selectedIds: StreamId[] | undefined;
  /** The last ID of `deadLetters` when the command started. Stopping there redrives an entry at most once. */
  private readonly lastId: StreamId;
  private nextId: StreamId | undefined = StreamId.MIN;
  private count = 0;

  constructor(context: CommandContext, deadLetters: Stream, maxCount: number, selectedIds: StreamId[] | undefined) {
    this.context = context;
    this.deadLetters = deadLetters;
    this.maxCount = maxCount;
    this.selectedIds = selectedIds?.sort((a, b) => compareIds(b, a));
    this.lastId = deadLetters.lastId;
  }

  /** Moves each dead letter atomically, and resolves to the number moved. */
  async moveDeadLetters(): Promise<number> {
    const { context } = this;
    try {
      for (;;) {
        await new Promise<void>((resolve) => context.clock.setImmediate(resolve));
        const entries = this.selectNextBatch();
        const loaded = entries.length > 0 ? await loadEntries(context.log, entries) : [];
        if (loaded.length === 0 || !context.isOpen) return this.count;
        context.broker.runAsCommand(() => loaded.forEach(this.redriveEntry));
        this.nextId = loaded[loaded.length - 1].id.next();
      }
    } catch (error) {
      context.store.serveBlockedClients();
      throw error;
    }
  }

  private selectNextBatch(): Entry[] {
    const { selectedIds, nextId, deadLetters } = this;
    const entries: Entry[] = [];
    if (!nextId || this.count === this.maxCount || !this.context.store.keyspace.isLive(deadLetters)) return entries;
    if (selectedIds) {
      while (selectedIds.length > 0 && compareIds(selectedIds[selectedIds.length - 1], nextId) < 0) selectedIds.pop();
      for (let index = selectedIds.length - 1; index >= 0 && entries.length < ENTRIES_PER_STEP; index--) {
        const entry = deadLetters.entries.find(selectedIds[index]);
        if (entry) entries.push(entry);
      }
      return entries;
    }
    const cursor = new EntryCursor(deadLetters.entries);
    for (let found = cursor.seek(nextId); found && compareIds(cursor, this.lastId) <= 0; found = cursor.advance()) {
      if (entries.push(cursor.toEntry()) === ENTRIES_PER_STEP) break;
    }
    return entries;
  }

  /** Redrives one dead letter, unless it is malformed or its group cannot accept it. */
  private readonly redriveEntry = ({ id: deadLetterId, fields, error }: LoadedEntry): void => {
    const { context, deadLetters } = this;
    const { store, broker, capacity } = context;
    const exists =
      store.keyspace.isLive(deadLetters) && !store.expireIfDue(deadLetters) && deadLetters.entries.find(deadLetterId);
    if (!exists || this.count === this.maxCount) return;
    if (store.readOnlyReason) throw createReadOnlyError(store.readOnlyReason);
    const hint = error instanceof CorruptDataError ? `. XDEL removes the dead letter ${deadLetterId}` : '';
    if (!fields) throw new ClientError(`ERR ${error?.message}${hint}`);
    const deadLetter = parseDeadLetter(fields);
    const stream =
      deadLetter && this.canRedriveTo(deadLetter.origin.source) && findKey(context, deadLetter.origin.source);
    if (!deadLetter || !(stream instanceof Stream)) return;
    const group = stream.groups?.getByName(deadLetter.origin.group);
    const id = tryParseIdText(deadLetter.origin.id);
    if (!group || !id?.previous() || group.pending.find(id) || canDeliverIdLater(group, id)) return;
    const memoryBytes = MEMORY_BYTES + (group.policy ? 0 : POLICY_BYTES + group.pending.size * TIMER_BYTES);
    const capacityError = capacity.findCapacityError(
      'spaceNeutral',
      fields.end - fields.start + LOG_OVERHEAD_BYTES,
      memoryBytes,
    );
    if (capacityError) throw createOomError(capacityError);

    store.commit({ kind: 'count', stream, group, counter: 'redriven', amount: 1 });
    const internalStream = store.getOrCreateInternalStream(group);
    if (internalStream.entries.find(id)) store.commit({ kind: 'delete', stream: internalStream, id });
    store.addEntry(internalStream, id, deadLetter.fields);
    store.commit({ kind: 'release', stream, group, id, deliveries: 0 });
    store.commit({ kind: 'delete', stream: deadLetters, id: deadLetterId });
    if (!group.policy) broker.setPolicy(group, MINIMAL_POLICY);
    this.count++;
  };

  /** Checks ACL access to `source`, because any writer of the dead-letter stream can forge the `mr.source` field. */
  private canRedriveTo(source: string): boolean {
    return this.context.canRunCommand(['mr.redrive', source]);
  }
}

/** True if the group could later deliver a different entry with `id`, as after the stream was recreated. */
function canDeliverIdLater({ stream, lastDeliveredId }: Group, id: StreamId): boolean {
  if (compareIds(id, lastDeliveredId) <= 0) return false;
  return compareIds(id, stream.lastId) <= 0 ? stream.entries.find(id) !== undefined : compareIds(id, FIRST_TIME_ID) < 0;
}

function handleRedrive(request: Request, context: CommandContext): void {
  const hasCount = request.count > 3 && request.getKeyword(2) === 'count';
  const count = hasCount ? request.getIntegerAtLeast(1, 3, 'ERR COUNT must be > 0') : Infinity;
  const ids = parseIdArguments(request, hasCount ? 4 : 2);
  const deadLetters = requireStream(context, request.getText(1));

  const job = new Redrive(context, deadLetters, count, ids.length > 0 ? ids : undefined);
  context.replyAfter(job.moveDeadLetters(), (movedCount) => context.reply.writeInteger(movedCount));
}

export const REDRIVE_COMMANDS: Command[] = [
  defineCommand('mr.redrive', -2, ['write', 'no_multi'], handleRedrive, {
    keys: FIRST_KEY,
    keyAccess: 'read and write',
    usageClass: 'spaceNeutral',
    help: ['<key> [COUNT <count>] [<id> ...]', 'Return dead letters to their source groups, and reply with the count.'],
    // The estimate is empty, because `redriveEntry` checks the capacity for each dead letter.
    costModel: createSelfLimitingModel(() => undefined),
  }),
];
