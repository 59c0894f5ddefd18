// Decodes RESP replies. The decoder shares no code with the server's parser, so tests can check one against the other.
import {
  createProtocolError,
  findNextLine,
  isAggregateType,
  isBulkType,
  parseLength,
  type RawReply,
  ReplyScanner,
} from './scanner.ts';

/** A reply with its wire type: the first byte, or `$-1` and `*-1` for the two RESP2 nulls. */
export interface Frame {
  type: string;
  bytes?: Buffer;
  items?: Frame[];
}

export type Reply = string | number | boolean | null | Reply[] | { error: string } | { map: Reply[] };

/** A reply as byte strings. Integers are not parsed, because they may need 64 bits. */
export type Value = string | null | Value[];

interface Builder<T> {
  createScalar(type: string, start: number, end: number): T;
  createAggregate(type: string, items: T[]): T;
  createNull(type: string): T;
}

const [CR, LF] = Buffer.from('\r\n');

function decodeSequence<T>(bytes: Buffer, builder: Builder<T>): T[] {
  let offset = 0;
  const decodeNext = (): T => {
    const header = offset;
    const type = String.fromCharCode(bytes[header]);
    const isBulk = isBulkType(bytes[header]);
    const body = findNextLine(bytes, header);
    const length = isBulk || isAggregateType(bytes[header]) ? parseLength(bytes, header) : undefined;
    offset = isBulk && length !== undefined && length >= 0 ? body + length + 2 : body;
    if (bytes[offset - 2] !== CR || bytes[offset - 1] !== LF) throw createProtocolError(bytes, header);
    if (length === undefined) {
      if (!'+-:,#_'.includes(type)) throw createProtocolError(bytes, header);
      return type === '_' ? builder.createNull(type) : builder.createScalar(type, header + 1, body - 2);
    }
    if (length < 0) {
      const line = bytes.toString('latin1', header, body - 2);
      if (line !== '$-1' && line !== '*-1') throw createProtocolError(bytes, header);
      return builder.createNull(line);
    }
    if (isBulk) return builder.createScalar(type, body, offset - 2);
    const items: T[] = [];
    while (items.length < length) items.push(decodeNext());
    return builder.createAggregate(type, items);
  };
  const values: T[] = [];
  while (offset < bytes.length) values.push(decodeNext());
  return values;
}

export function decodeValues(bytes: Buffer): Value[] {
  const text = bytes.toString('latin1');
  return decodeSequence<Value>(bytes, {
    createScalar: (_, start, end) => text.slice(start, end),
    createAggregate: (_, items) => items,
    createNull: () => null,
  });
}

export function decodeFrame({ bytes, ends }: RawReply): Frame {
  const items = decodeSequence<Frame>(bytes, {
    createScalar: (type, start, end) => ({ type, bytes: bytes.subarray(start, end) }),
    createAggregate: (type, items) => ({ type, items }),
    createNull: (type) => ({ type }),
  });
  return ends ? { type: '*', items } : items[0];
}

/** Decodes a byte stream that is split at arbitrary offsets. */
export class FrameDecoder {
  private readonly scanner = new ReplyScanner();

  /** Returns the frames that `chunk` completes. Throws on invalid RESP. */
  push(chunk: Buffer): Frame[] {
    this.scanner.push(chunk);
    const frames: Frame[] = [];
    for (let reply = this.scanner.next(); reply; reply = this.scanner.next()) frames.push(decodeFrame(reply));
    return frames;
  }
}

export function toReply(frame: Frame, encoding: BufferEncoding = 'utf8'): Reply {
  if (frame.items) {
    const items = frame.items.map((item) => toReply(item, encoding));
    return frame.type === '%' ? { map: items } : items;
  }
  if (!frame.bytes) return null;
  const text = frame.bytes.toString(encoding);
  switch (frame.type) {
    case '-':
      return { error: text };
    case ':':
    case ',':
      return Number(text);
    case '#':
      return text === 't';
    default:
      return text;
  }
}

export function isError(reply: Reply): reply is { error: string } {
  return typeof reply === 'object' && reply !== null && 'error' in reply;
}

/** Converts a RESP2 map, an array of alternating names and values, to an object. */
export function toFieldMap<T extends Reply>(reply: T | T[]): Record<string, T> {
  const items = reply as T[];
  const fields: Record<string, T> = {};
  for (let index = 0; index < items.length; index += 2) fields[String(items[index])] = items[index + 1];
  return fields;
}
