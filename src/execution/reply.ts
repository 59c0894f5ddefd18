import type { Int64 } from '../base/int64.ts';
import type { Selection } from '../index/selection.ts';
import type { StreamId } from '../index/stream-id.ts';

export type Protocol = 2 | 3;

/** The destination of a client's replies. A handler writes only after validation. Strings are latin1 byte strings. */
export interface Reply {
  protocol: Protocol;
  /** The reason why unsent output was discarded. If set, the connection is closing. */
  readonly overflowReason: string | undefined;
  abortOutput(reason: string): void;
  /** Ends a command's reply, which must not be sent before `batch` is committed. */
  end(batch: number): void;
  writeStatus(text: string): void;
  writeError(message: string): void;
  writeInteger(value: Int64): void;
  writeBulk(text: string): void;
  writeDouble(text: string): void;
  writeId(id: StreamId): void;
  /** In RESP2, writes `text` as a bulk string. */
  writeVerbatim(text: string): void;
  writeNil(): void;
  writeNilArray(): void;
  writeArrayHeader(length: number): void;
  writeMapHeader(pairCount: number): void;
  writeSetHeader(length: number): void;
  /** In RESP2, writes an array header. */
  writePushHeader(length: number): void;
  /** Writes a complete Pub/Sub push, or aborts the output if the subscriber's buffer limit is exceeded. */
  writeMessage(parts: readonly string[]): void;
  /** Writes `selection.count` elements of an array whose header was already written. */
  writeEntries(selection: Selection): void;
}

export function replyWithEntries(reply: Reply, selection: Selection): void {
  reply.writeArrayHeader(selection.count);
  reply.writeEntries(selection);
}

export function replyWithStrings(reply: Reply, texts: readonly string[]): void {
  reply.writeArrayHeader(texts.length);
  for (const text of texts) reply.writeBulk(text);
}

export function replyWithStatusSet(reply: Reply, names: readonly string[]): void {
  reply.writeSetHeader(names.length);
  for (const name of names) reply.writeStatus(name);
}

export function replyWithIds(reply: Reply, ids: readonly StreamId[]): void {
  reply.writeArrayHeader(ids.length);
  for (const id of ids) reply.writeId(id);
}

/** Writes the map key `name`, and returns `reply` for writing its value. */
export function writeFieldName(reply: Reply, name: string): Reply {
  reply.writeBulk(name);
  return reply;
}

export function replyWithOptionalString(reply: Reply, value: string | undefined): void {
  if (value === undefined) reply.writeNil();
  else reply.writeBulk(value);
}

export type FieldValue = string | Int64 | StreamId | null | undefined;

/** Writes `fields` as a map. The caller then writes `extraPairCount` more pairs. */
export function replyWithFields(reply: Reply, fields: Record<string, FieldValue>, extraPairCount = 0): void {
  reply.writeMapHeader(Object.keys(fields).length + extraPairCount);
  for (const [name, value] of Object.entries(fields)) {
    reply.writeBulk(name);
    if (value === null || value === undefined) reply.writeNil();
    else if (typeof value === 'string') reply.writeBulk(value);
    else if (typeof value === 'object') reply.writeId(value);
    else reply.writeInteger(value);
  }
}
