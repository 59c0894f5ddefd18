const LF = 0x0a;
const CR = 0x0d;
const DOLLAR = 0x24;
const PERCENT = 0x25;
const STAR = 0x2a;
const MINUS = 0x2d;
const ZERO = 0x30;
const TWO = 0x32;
const COLON = 0x3a;
const CRLF_BYTES = 2;
const PAIR_HEADER_BYTES = '*2\r\n'.length;
const EMPTY_BULK_BYTES = '$0\r\n\r\n'.length;
const INCOMPLETE = -1;
const BETWEEN_VALUES = 0;
const MAX_DEPTH = 8;

/** The nesting depth of entry IDs in each command's reply. XREADGROUP uses `XREAD`. */
export const ID_DEPTH = {
  NONE: -1,
  XADD: 0,
  EXEC: 1,
  XRANGE: 2,
  XPENDING: 2,
  XAUTOCLAIM: 3,
  XREAD: 4,
  XREAD_RESP3: 3,
} as const;

/** The longest ID as a bulk string: `$41`, two 20-digit numbers, a dash and two CRLFs. */
const MAX_ID_FRAME_BYTES = 48;

/** RESP-encoded entry IDs, to be sent back as XACK arguments. */
export class IdFrames {
  readonly bytes: Buffer;
  length = 0;

  constructor(maxIds: number) {
    this.bytes = Buffer.alloc(maxIds * MAX_ID_FRAME_BYTES);
  }

  append(chunk: Buffer, start: number, end: number): void {
    const { bytes } = this;
    let { length } = this;
    if (length + end - start > bytes.length) throw new Error('a reply has more entries than the requested COUNT');
    // For a few bytes a loop is faster than Buffer.copy, which allocates a view per call.
    for (let offset = start; offset < end; offset++) bytes[length++] = chunk[offset];
    this.length = length;
  }

  /** Returns the end offset in `target`. */
  copyTo(target: Buffer, start: number): number {
    const { bytes, length } = this;
    for (let offset = 0; offset < length; offset++) target[start + offset] = bytes[offset];
    return start + length;
  }

  toString(): string {
    return this.bytes.toString('latin1', 0, this.length);
  }
}

/**
 * Counts replies, IDs and integers without allocating. Input may be split at any byte and is not retained between
 * calls, so all connections can share one read buffer. Throws on an error reply.
 */
export class ReplyScanner {
  /** The number of complete replies. */
  replies = 0;
  /** The number of bulk strings at `idDepth`. */
  ids = 0;
  /** The sum of the integers, at any depth. */
  integerSum = 0;

  private readonly idDepth: number;
  private readonly idFrames: IdFrames | undefined;
  /** The number of remaining elements in each open array. */
  private readonly remaining = new Int32Array(MAX_DEPTH);
  private depth = 0;
  /** The first byte of the value being read. */
  private type = BETWEEN_VALUES;
  /** The digits parsed so far from the current value's header. */
  private number = 0;
  private isNegative = false;
  /** The remaining bytes of the current bulk string, including its CRLF. */
  private bodyBytes = 0;
  private errorText = '';

  constructor(idDepth: number, idFrames?: IdFrames) {
    this.idDepth = idDepth;
    this.idFrames = idFrames;
  }

  scan(chunk: Buffer, end: number): void {
    const { idDepth, idFrames, remaining } = this;
    let { depth, type, number, isNegative, bodyBytes } = this;
    let offset = 0;

    while (offset < end) {
      if (type === BETWEEN_VALUES && depth === idDepth - 1 && depth > 0) {
        offset = this.skipEntries(chunk, offset, end);
        if (offset === end) break;
      }
      const start = offset;
      if (type === BETWEEN_VALUES) {
        type = chunk[offset++];
        number = 0;
        isNegative = false;
      }
      if (type === MINUS) {
        this.readError(chunk, offset, end);
        break;
      }

      let complete = bodyBytes > 0;
      while (!complete && offset < end) {
        const byte = chunk[offset++];
        if (byte >= ZERO) number = number * 10 + byte - ZERO;
        else if (byte === MINUS) isNegative = true;
        else if (byte === LF) {
          complete = true;
          if (type === DOLLAR && !isNegative) bodyBytes = number + CRLF_BYTES;
        }
      }
      if (bodyBytes > 0) {
        const consumedBytes = Math.min(bodyBytes, end - offset);
        offset += consumedBytes;
        bodyBytes -= consumedBytes;
        complete = bodyBytes === 0;
      }

      const isId = depth === idDepth && type === DOLLAR;
      if (isId) idFrames?.append(chunk, start, offset);
      if (!complete) break;

      if ((type === STAR || type === PERCENT) && number > 0 && !isNegative) {
        if (depth === MAX_DEPTH) throw new Error('a reply is nested too deeply');
        remaining[depth++] = type === PERCENT ? 2 * number : number;
      } else {
        if (isId && !isNegative) this.ids++;
        else if (type === COLON) this.integerSum += isNegative ? -number : number;
        while (depth > 0 && --remaining[depth - 1] === 0) depth--;
        if (depth === 0) this.replies++;
      }
      type = BETWEEN_VALUES;
    }

    this.depth = depth;
    this.type = type;
    this.number = number;
    this.isNegative = isNegative;
    this.bodyBytes = bodyBytes;
  }

  /**
   * The fast path: skips the complete entries in `chunk`, and returns the offset after them. `scan` handles a list's
   * last entry, because it closes the enclosing arrays.
   */
  private skipEntries(chunk: Buffer, start: number, end: number): number {
    const list = this.idDepth - 2;
    let offset = start;
    while (
      this.remaining[list] > 1 &&
      chunk[offset] === STAR &&
      chunk[offset + 1] === TWO &&
      chunk[offset + 2] === CR
    ) {
      const idStart = offset + PAIR_HEADER_BYTES;
      const idEnd = skipBulks(chunk, idStart, end, 1);
      if (idEnd === INCOMPLETE || chunk[idEnd] !== STAR) break;
      let cursor = idEnd + 1;
      let bulkCount = 0;
      while (cursor < end && chunk[cursor] >= ZERO) bulkCount = bulkCount * 10 + chunk[cursor++] - ZERO;
      const entryEnd = bulkCount > 0 ? skipBulks(chunk, cursor + CRLF_BYTES, end, bulkCount) : INCOMPLETE;
      if (entryEnd === INCOMPLETE) break;
      this.idFrames?.append(chunk, idStart, idEnd);
      this.ids++;
      this.remaining[list]--;
      offset = entryEnd;
    }
    return offset;
  }

  private readError(chunk: Buffer, start: number, end: number): void {
    this.errorText += chunk.toString('latin1', start, end);
    const lineEnd = this.errorText.indexOf('\r\n');
    if (lineEnd >= 0) throw new Error(`error reply: ${this.errorText.slice(0, lineEnd)}`);
  }
}

/** Returns the offset after `count` bulk strings, or `INCOMPLETE` if they pass `end` or have another type. */
function skipBulks(chunk: Buffer, start: number, end: number, count: number): number {
  let offset = start;
  for (let remaining = count; remaining > 0; remaining--) {
    if (offset + EMPTY_BULK_BYTES > end || chunk[offset++] !== DOLLAR) return INCOMPLETE;
    let length = chunk[offset++] - ZERO;
    if (length < 0) return INCOMPLETE;
    for (let byte = chunk[offset]; byte >= ZERO && offset < end; byte = chunk[++offset])
      length = length * 10 + byte - ZERO;
    offset += length + 2 * CRLF_BYTES;
  }
  return offset > end ? INCOMPLETE : offset;
}
