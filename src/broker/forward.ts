import { StreamId } from '../index/stream-id.ts';
import type { Fields } from '../types/store.ts';
import { generateAutomaticId, Stream } from '../types/stream/stream.ts';
import { checkSizeLimits, type Rejection } from './size-limits.ts';
import type { TaskContext } from './task.ts';

/** An upper bound of the log bytes for an entry's ID, framing and effects. */
const OVERHEAD_BYTES = 128;

/**
 * Adds a moved entry to stream `name` as XADD would, creating the stream if needed. The add is exempt from `maxmemory`,
 * because a move frees more memory than it uses. If `freesDisk` is true, the add may also use the disk reserve for
 * space-neutral writes.
 */
export function forwardEntry(
  context: TaskContext,
  database: number,
  name: string,
  fields: Fields,
  freesDisk: boolean,
): Rejection | undefined {
  const { store, capacity, defaults } = context;
  const existing = store.find(database, name);
  if (existing && !(existing instanceof Stream)) return { isFull: true, reason: `The key holds a ${existing.type}` };
  const id = generateAutomaticId(existing?.lastId ?? StreamId.MIN, store.nowMs);
  if (!id) return { isFull: true, reason: 'The stream has exhausted the last possible ID' };
  const retention = existing ? existing.retention : defaults.findRetention(name);
  const rejection = retention && checkSizeLimits(retention, existing, [id], [fields]);
  if (rejection) return rejection;
  const bytes = fields.end - fields.start + OVERHEAD_BYTES;
  let capacityError = capacity.findCapacityError('grow', bytes);
  if (capacityError && (freesDisk || capacityError.resource === 'memory'))
    capacityError = capacity.findCapacityError('spaceNeutral', bytes);
  if (capacityError) return { isFull: true, reason: capacityError.reason };
  const stream = existing ?? context.createStream(database, name);
  stream.lastAutomaticId = id;
  store.addEntry(stream, id, fields);
  if (retention) context.dropExcess(stream, 1);
  return undefined;
}
