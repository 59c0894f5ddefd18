import { DOLLAR, parseShortDecimal, ZERO } from '../base/ascii.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import { ClientError } from '../base/errors.ts';
import { type Int64, MAX_INT64, toInt64 } from '../base/int64.ts';
import type { Fields } from '../types/store.ts';
import { internText } from './intern-text.ts';

const NOT_AN_INTEGER = 'ERR value is not an integer or out of range';
const INTEGER = /^(?:0|-?[1-9]\d{0,18})$/;
const CRLF_BYTES = 2;
const SHORT_REQUEST_BYTES = 128;

/** Parses `text` like Redis: no plus sign, spaces or leading zeros. */
export function parseInt64(text: string, error = NOT_AN_INTEGER): Int64 {
  if (!INTEGER.test(text) || BigInt.asIntN(64, BigInt(text)) !== BigInt(text)) throw new ClientError(error);
  return toInt64(BigInt(text));
}

/**
 * A command's arguments, as offsets into its RESP encoding. Argument 0 is the name. `source` is valid only while the
 * command runs.
 */
export class Request {
  source: ByteBuffer;
  count = 0;
  starts: number[] = [];
  ends: number[] = [];

  static fromArgs(args: readonly string[]): Request {
    const request = new Request(new ByteBuffer(SHORT_REQUEST_BYTES));
    request.setArgs(args, request.source);
    return request;
  }

  constructor(source: ByteBuffer) {
    this.source = source;
  }

  /** Replaces the arguments with `args`, encoded into `buffer`. */
  setArgs(args: readonly string[], buffer: ByteBuffer): void {
    buffer.length = 0;
    for (let index = 0; index < args.length; index++) {
      buffer.appendBulkString(DOLLAR, args[index]);
      this.ends[index] = buffer.length - CRLF_BYTES;
      this.starts[index] = this.ends[index] - args[index].length;
    }
    this.source = buffer;
    this.count = args.length;
  }

  get copyBytes(): number {
    return this.spanBytes + CRLF_BYTES;
  }

  /** Appends `copyBytes` bytes to `buffer`, and returns a request that refers to them. */
  copyTo(buffer: ByteBuffer): Request {
    const { starts, ends, count } = this;
    const shift = buffer.length - starts[0];
    const copy = new Request(buffer);
    buffer.append(this.source, starts[0], starts[0] + this.copyBytes);
    copy.count = count;
    copy.starts = starts.slice(0, count);
    copy.ends = ends.slice(0, count);
    for (let index = 0; index < count; index++) {
      copy.starts[index] += shift;
      copy.ends[index] += shift;
    }
    return copy;
  }

  /** Returns the arguments from `index` on as a request that shares `source`. */
  sliceArgs(index: number): Request {
    const inner = new Request(this.source);
    inner.count = this.count - index;
    inner.starts = this.starts.slice(index, this.count);
    inner.ends = this.ends.slice(index, this.count);
    return inner;
  }

  /** The number of bytes from the start of the command name to the end of the last argument. */
  get spanBytes(): number {
    return this.ends[this.count - 1] - this.starts[0];
  }

  getLength(index: number): number {
    return this.ends[index] - this.starts[index];
  }

  /** Returns argument `index` as a latin1 string. */
  getText(index: number): string {
    return internText(this.source, this.starts[index], this.ends[index], false);
  }

  getTextsFrom(index: number): string[] {
    const texts: string[] = [];
    for (let argumentIndex = index; argumentIndex < this.count; argumentIndex++)
      texts.push(this.getText(argumentIndex));
    return texts;
  }

  /** Returns argument `index` in lowercase, or an empty string if it does not start with a letter. */
  getKeyword(index: number): string {
    const start = this.starts[index];
    const initial = this.source.bytes[start] | 0x20;
    return initial < 0x61 || initial > 0x7a ? '' : internText(this.source, start, this.ends[index], true);
  }

  /** Returns whether any argument after the key matches the lowercase `keyword`. A field or value can match too. */
  hasKeyword(keyword: string): boolean {
    const initial = keyword.charCodeAt(0);
    for (let index = 2; index < this.count; index++) {
      if (this.getLength(index) !== keyword.length || (this.source.bytes[this.starts[index]] | 0x20) !== initial)
        continue;
      if (this.getKeyword(index) === keyword) return true;
    }
    return false;
  }

  isSymbol(index: number, symbol: string): boolean {
    return this.getLength(index) === 1 && this.source.bytes[this.starts[index]] === symbol.charCodeAt(0);
  }

  getInt64(index: number, error = NOT_AN_INTEGER): Int64 {
    const { bytes } = this.source;
    const start = this.starts[index];
    const small = parseShortDecimal(bytes, start, this.ends[index]);
    if (small >= 0 && (bytes[start] !== ZERO || this.getLength(index) === 1)) return small;
    return parseInt64(this.getText(index), error);
  }

  /** Like `getInt64`, but may round a value above 2^53. */
  getInteger(index: number, error?: string): number {
    return Number(this.getInt64(index, error));
  }

  /** Like `getInteger`, but also throws a ClientError with the message `error` for a value below `min`. */
  getIntegerAtLeast(min: number, index: number, error: string): number {
    const value = this.getInteger(index, error);
    if (value < min) throw new ClientError(error);
    return value;
  }

  getTimeoutMs(index: number, nowMs: number): number {
    const timeoutMs = this.getInt64(index, 'ERR timeout is not an integer or out of range');
    if (timeoutMs < 0) throw new ClientError('ERR timeout is negative');
    if (typeof timeoutMs === 'bigint' && timeoutMs + BigInt(nowMs) > MAX_INT64) {
      throw new ClientError('ERR timeout is out of range');
    }
    return Number(timeoutMs);
  }

  /** Returns the RESP encoding of the arguments in [`index`, `end`). */
  getFields(index: number, end = this.count): Fields {
    const start = this.ends[index - 1] + CRLF_BYTES;
    return { source: this.source, start, end: this.ends[end - 1] + CRLF_BYTES, count: end - index };
  }
}
