import { CRLF, DOLLAR, LF, MINUS, STAR, ZERO } from '../../base/ascii.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { KIB, type Limits } from '../../base/limits.ts';
import { splitArguments } from '../../base/split-arguments.ts';
import { Request } from '../../execution/request.ts';

const INCOMPLETE = -1;
const INVALID = -2;
const MAX_LENGTH = 999_999_990;
/** The maximum number of blank lines and empty arrays that one `next` call skips. */
const EMPTY_COMMANDS_PER_STEP = 1024;
/** The argument limit before authentication, which allows HELLO with all its options. */
const UNAUTHENTICATED_ARGUMENTS = 10;
const RETAINED_ARGUMENTS = 4096;
const HTTP_LINE = /^(?:post|host:)(?:\s|$)|^(?:get|head|put|patch|delete|options) \S+ HTTP\/\d\.\d\r?$/i;

/** Holds an inline command re-encoded as RESP. Parsers share the buffer, because only one command runs at a time. */
const inlineCommand = new ByteBuffer(KIB);

/**
 * An incremental, zero-copy command parser. State is kept across incomplete input, so each byte is parsed once, and a
 * declared length allocates nothing.
 */
export class Parser {
  readonly request = new Request(inlineCommand);
  /** The offset of the current command. All earlier bytes are consumed. */
  start = 0;
  /** If true, the smaller pre-authentication limits apply. */
  isUnauthenticated = false;
  private lastStart = 0;
  private offset = 0;
  /** The declared argument count, or 0 until it is parsed. */
  private expectedCount = 0;
  /** The end offset of the last length line. */
  private lineEnd = 0;
  private readonly limits: Limits;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  get bufferedBytes(): number {
    return this.request.starts.length * 16;
  }

  /** Adjusts the offsets after the caller has moved the byte at `start` to offset 0. */
  rebaseOffsets(): void {
    const { request, start } = this;
    if (this.expectedCount === 0 && request.starts.length > RETAINED_ARGUMENTS) {
      request.starts = [];
      request.ends = [];
    }
    for (let index = 0; this.expectedCount > 0 && start > 0 && index < request.count; index++) {
      request.starts[index] -= start;
      request.ends[index] -= start;
    }
    this.offset -= start;
    this.start = 0;
  }

  /** Rewinds to the start of the command that `next` last returned. */
  unreadCommand(): void {
    this.offset = this.start = this.lastStart;
  }

  /**
   * Parses the next command of `input` into `request`, which may then have no arguments. Returns false if the input is
   * incomplete.
   */
  next(input: ByteBuffer): boolean {
    for (let skipped = 0; this.expectedCount === 0; skipped++) {
      this.lastStart = this.start;
      if (skipped === EMPTY_COMMANDS_PER_STEP) return this.setInlineRequest([]);
      if (this.start === input.length) return false;
      if (input.view.getUint8(this.start) !== STAR) {
        const args = this.readInline(input);
        if (!args) return false;
        this.checkUnauthenticatedCount(args.length);
        if (args.length > 0) return this.setInlineRequest(args);
      } else if (!this.readArgumentCount(input)) {
        return false;
      }
    }
    return this.readArguments(input);
  }

  /**
   * Parses a `*<count>` line, and returns false if it is incomplete. A count of zero or less denotes an empty command,
   * which is skipped.
   */
  private readArgumentCount({ view, length: available }: ByteBuffer): boolean {
    const isNegative = this.start + 1 < available && view.getUint8(this.start + 1) === MINUS;
    const count = this.readLength(view, this.start + (isNegative ? 2 : 1), available);
    if (count === INCOMPLETE) return false;
    if (count === INVALID || (isNegative ? count === 0 : count > this.limits.argumentsPerCommand)) {
      throw new ProtocolError('invalid multibulk length');
    }
    if (!isNegative) this.checkUnauthenticatedCount(count);
    this.offset = this.lineEnd;
    this.request.count = 0;
    if (count > 0 && !isNegative) this.expectedCount = count;
    else this.start = this.offset;
    return true;
  }

  private checkUnauthenticatedCount(count: number): void {
    if (this.isUnauthenticated && count > UNAUTHENTICATED_ARGUMENTS)
      throw new ProtocolError('unauthenticated multibulk length');
  }

  private readArguments(input: ByteBuffer): boolean {
    const { request, expectedCount } = this;
    const { starts, ends } = request;
    const { view, length: available } = input;
    const maxBytes = this.isUnauthenticated ? this.limits.unauthenticatedBytes : this.limits.entryBytes;
    let { offset } = this;
    let { count } = request;
    while (count < expectedCount && offset < available) {
      if (view.getUint8(offset) !== DOLLAR) throw createBulkMarkerError(view.getUint8(offset));
      const length = this.readLength(view, offset + 1, available);
      if (length === INCOMPLETE) break;
      if (length === INVALID || length > maxBytes) {
        const isUnauthenticated = this.isUnauthenticated && length !== INVALID;
        throw new ProtocolError(`${isUnauthenticated ? 'unauthenticated' : 'invalid'} bulk length`);
      }
      const start = this.lineEnd;
      const end = start + length;
      if (end + 2 > available) break;
      // Redis does not validate this CRLF. millrace must, because it stores the CRLF with the entry and sends it to
      // other clients.
      if (view.getUint16(end, true) !== CRLF) throw new ProtocolError('expected CRLF after a bulk string');
      starts[count] = start;
      ends[count++] = end;
      offset = end + 2;
    }
    this.offset = offset;
    request.count = count;
    if (count < expectedCount) return false;
    if (request.source !== input) request.source = input;
    this.lastStart = this.start;
    this.start = offset;
    this.expectedCount = 0;
    return true;
  }

  /** Parses a decimal with no leading zero and its CRLF. Returns the value, `INCOMPLETE` or `INVALID`. */
  private readLength(view: DataView, start: number, available: number): number {
    let value = 0;
    for (let offset = start; offset + 1 < available; offset++) {
      const pair = view.getUint16(offset, true);
      if (pair === CRLF && offset > start) {
        this.lineEnd = offset + 2;
        return value;
      }
      const digit = (pair & 0xff) - ZERO;
      if (digit >>> 0 > 9 || value > MAX_LENGTH / 10 || (value === 0 && offset > start)) return INVALID;
      value = value * 10 + digit;
    }
    return INCOMPLETE;
  }

  /** Parses an inline command into its arguments. Returns undefined if the line is incomplete. */
  private readInline({ bytes, length: available }: ByteBuffer): string[] | undefined {
    while (this.offset < available && bytes[this.offset] !== LF) this.offset++;
    if (this.offset - this.start > this.limits.inlineBytes) throw new ProtocolError('too big inline request');
    if (this.offset === available) return undefined;
    const line = bytes.toString('latin1', this.start, this.offset);
    this.start = ++this.offset;
    if (HTTP_LINE.test(line)) throw new HttpRequestError('received an HTTP request on the RESP port');
    const args = splitArguments(line);
    if (!args) throw new ProtocolError('unbalanced quotes in request');
    return args;
  }

  private setInlineRequest(args: readonly string[]): true {
    this.request.setArgs(args, inlineCommand);
    return true;
  }
}

function createBulkMarkerError(marker: number): ProtocolError {
  return new ProtocolError(`expected '$', got '${String.fromCharCode(marker)}'`);
}

/** Invalid RESP input. The parser cannot resynchronize, so the connection closes. */
export class ProtocolError extends Error {}

/** An HTTP request on the RESP port, which can be a cross-protocol attack by a web page. No reply is sent. */
export class HttpRequestError extends ProtocolError {}
