// Finds the boundaries of RESP2 and RESP3 replies without decoding them.

const MIN_BUFFER_BYTES = 64 * 1024;
const REPLY_TYPES = [...Buffer.from('*$+-:,#_=%~>')];
const [ARRAY, SET, PUSH, MAP, BULK, VERBATIM, STATUS, MINUS, ZERO, CR] = Buffer.from('*~>%$=+-0\r');

export interface RawReply {
  /** An array's items without the array header, or any other reply in full. */
  readonly bytes: Buffer;
  /** For an array, the end offset of each item in `bytes`. */
  readonly ends: readonly number[] | undefined;
  /** True if trailing items were dropped to satisfy a `ReplyLimit`. */
  readonly isTruncated: boolean;
}

export interface ReplyLimit {
  readonly bytes: number;
  /** Truncation keeps a multiple of `groupSize` items, and at least `groupSize` items even if they exceed `bytes`. */
  readonly groupSize: number;
}

export const isBulkType = (type: number) => type === BULK || type === VERBATIM;
export const isAggregateType = (type: number) => type === ARRAY || type === MAP || type === SET || type === PUSH;

/** Returns the offset after the first CRLF at or after `offset`. */
export function findNextLine(bytes: Buffer, offset: number): number {
  let end = offset;
  while (end < bytes.length && bytes[end] !== CR) end++;
  return end + 2;
}

/** Parses the header at `offset`: a string's byte count, an aggregate's value count, or -1 for null. */
export function parseLength(bytes: Buffer, offset: number): number {
  if (bytes[offset + 1] === MINUS) return -1;
  let length = 0;
  for (let index = offset + 1; bytes[index] !== CR || index === offset + 1; index++) {
    const digit = bytes[index] - ZERO;
    if (!(digit >= 0 && digit <= 9)) throw createProtocolError(bytes, offset);
    length = length * 10 + digit;
  }
  return bytes[offset] === MAP ? 2 * length : length;
}

export function createProtocolError(bytes: Buffer, offset: number): Error {
  const end = Math.min(findNextLine(bytes, offset), offset + 80);
  return new Error(`invalid RESP: ${JSON.stringify(bytes.toString('latin1', offset, end))}`);
}

/** Splits a byte stream into replies. Its buffers are never overwritten, so a returned reply stays valid. */
export class ReplyScanner {
  private buffer = Buffer.alloc(0);
  private filledBytes = 0;
  /** Offset of the first byte that must be retained. */
  private start = 0;
  /** Offset of the next header. Exceeds `filledBytes` while a bulk string is incomplete. */
  private offset = 0;
  private remainingItems = 0;
  /** The number of unscanned values in the current item, including nested values. */
  private remainingValues = 0;
  private ends: number[] | undefined = undefined;
  private truncatedReply: RawReply | undefined = undefined;

  push(chunk: Buffer): void {
    if (this.filledBytes + chunk.length > this.buffer.length) {
      const requiredBytes = Math.max(this.filledBytes, this.offset) - this.start + chunk.length;
      const isBulkPending = this.offset - this.filledBytes > requiredBytes / 2;
      const extraBytes = Math.max(MIN_BUFFER_BYTES, isBulkPending ? 0 : requiredBytes);
      const newBuffer = Buffer.allocUnsafe(requiredBytes + extraBytes);
      this.filledBytes = this.buffer.copy(newBuffer, 0, this.start, this.filledBytes);
      this.offset -= this.start;
      this.start = 0;
      this.buffer = newBuffer;
    }
    this.filledBytes += chunk.copy(this.buffer, this.filledBytes);
  }

  /** Returns the next reply, or undefined if it is incomplete. */
  next(limit?: ReplyLimit): RawReply | undefined {
    if (this.remainingItems === 0 && !this.beginReply()) return undefined;
    while (this.remainingItems > 0) {
      if (!this.skipItem()) return undefined;
      this.remainingItems--;
      this.remainingValues = 1;
      if (!this.truncatedReply) this.recordItemEnd(limit);
      if (this.truncatedReply) this.start = this.offset;
    }
    const { buffer, start, offset, ends } = this;
    const reply = this.truncatedReply ?? { bytes: buffer.subarray(start, offset), ends, isTruncated: false };
    this.truncatedReply = undefined;
    this.start = this.offset;
    return reply;
  }

  /** Skips up to `maxCount` status replies, such as QUEUED, and returns the number skipped. */
  skipStatuses(maxCount: number): number {
    let skipped = 0;
    for (; skipped < maxCount && this.remainingItems === 0 && this.buffer[this.offset] === STATUS; skipped++) {
      const end = findNextLine(this.buffer, this.offset);
      if (end > this.filledBytes) break;
      this.start = this.offset = end;
    }
    return skipped;
  }

  private beginReply(): boolean {
    const { buffer, offset } = this;
    if (offset === this.filledBytes) return false;
    if (!REPLY_TYPES.includes(buffer[offset])) throw createProtocolError(buffer.subarray(0, this.filledBytes), offset);
    const body = findNextLine(buffer, offset);
    if (body > this.filledBytes) return false;
    const length = buffer[offset] === ARRAY ? parseLength(buffer, offset) : -1;
    this.ends = length < 0 ? undefined : [];
    this.remainingItems = length < 0 ? 1 : length;
    this.remainingValues = 1;
    if (length >= 0) this.start = this.offset = body;
    return true;
  }

  private skipItem(): boolean {
    const { buffer, filledBytes } = this;
    let { offset, remainingValues } = this;
    while (remainingValues > 0 && offset < filledBytes) {
      const body = findNextLine(buffer, offset);
      if (body > filledBytes) break;
      const type = buffer[offset];
      const isBulk = isBulkType(type);
      const length = isBulk || isAggregateType(type) ? parseLength(buffer, offset) : -1;
      offset = isBulk && length >= 0 ? body + length + 2 : body;
      remainingValues += !isBulk && length > 0 ? length - 1 : -1;
    }
    this.offset = offset;
    this.remainingValues = remainingValues;
    return remainingValues === 0 && offset <= filledBytes;
  }

  private recordItemEnd(limit: ReplyLimit | undefined): void {
    const { ends, start } = this;
    if (!ends) return;
    if (!limit || this.offset - start <= limit.bytes || ends.length < limit.groupSize) {
      ends.push(this.offset - start);
      return;
    }
    ends.length -= ends.length % limit.groupSize;
    const bytes = this.buffer.subarray(start, start + ends[ends.length - 1]);
    this.truncatedReply = { bytes, ends, isTruncated: true };
  }
}
