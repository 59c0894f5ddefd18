import { COLON, CR, DOLLAR, MINUS, STAR, ZERO } from '../../base/ascii.ts';
import { BufferPool } from '../../base/buffer-pool.ts';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Int64 } from '../../base/int64.ts';
import { KIB, MIB } from '../../base/limits.ts';
import { parseInt64, Request } from '../../execution/request.ts';
import { createCommandError } from './errors.ts';

const SMALL_BYTES = 256;
/** An entry or a string that is still incomplete when this many bytes are buffered is read in slices. */
const LARGE_VALUE_BYTES = 64 * KIB;
const EMPTY_BUFFER = new ByteBuffer(0);

export const bufferPool = new BufferPool(64 * KIB, 256 * KIB, 8 * MIB);

/** A parsed RESP2 reply. Strings are Latin-1, with one byte per character. */
export type ReplyValue = string | Int64 | null | ReplyValue[];

export interface ReplySource {
  /** Appends at least one reply byte to the buffer that `ReplyReader.reserveCapacity` returns. */
  readReplies(): Promise<void>;
  /** Appends unread reply bytes from `offset` to `target` without consuming them, and returns their count. */
  peekReplies(offset: number, target: ReplyReader): Promise<number>;
}

/** Parses the daemon's own RESP2 replies. On incomplete input, a `try` method consumes nothing and returns false. */
export class ReplyReader {
  buffer = EMPTY_BUFFER;
  /** The type byte of the last token. `start` and `end` delimit its text. */
  marker = 0;
  start = 0;
  end = 0;
  /** The length of the last array or bulk string, or -1 for a null. */
  size = 0;
  /** The last entry's ID, names and values, valid until the next read. A deleted entry has only its ID. */
  readonly entry = new Request(EMPTY_BUFFER);
  offset = 0;
  private readonly source: ReplySource;
  private lookahead: ReplyReader | undefined = undefined;
  private scanBytes = 0;

  constructor(source: ReplySource) {
    this.source = source;
  }

  get bufferedBytes(): number {
    return this.buffer.capacity + this.scanBytes + (this.lookahead?.bufferedBytes ?? 0);
  }

  get unreadBytes(): number {
    return this.buffer.length - this.offset;
  }

  /** True if the next entry must be read in slices. Valid only after `tryReadEntry` has returned false. */
  get isAtLargeEntry(): boolean {
    return this.unreadBytes >= LARGE_VALUE_BYTES;
  }

  /** True if the next string must be read in slices. Valid only after `tryReadToken` has returned false. */
  get isAtLargeString(): boolean {
    return this.isAtLargeEntry && this.buffer.bytes[this.offset] === DOLLAR;
  }

  /**
   * Returns a second reader at the same offset, valid to the end of the current entry or string. Until
   * `releaseLookahead`, its buffer and `scanBytes` count in `bufferedBytes`.
   */
  createLookahead(scanBytes: number): ReplyReader {
    let peekedBytes = 0;
    const lookahead: ReplyReader = new ReplyReader({
      readReplies: async () => {
        peekedBytes += await this.source.peekReplies(peekedBytes, lookahead);
      },
      peekReplies: (offset, target) => this.source.peekReplies(peekedBytes + offset, target),
    });
    lookahead.reserveCapacity(this.unreadBytes).append(this.buffer, this.offset, this.buffer.length);
    this.lookahead = lookahead;
    this.scanBytes = scanBytes;
    return lookahead;
  }

  releaseLookahead(): void {
    this.lookahead?.release();
    this.lookahead = undefined;
    this.scanBytes = 0;
  }

  get text(): string {
    return this.buffer.bytes.toString('latin1', this.start, this.end);
  }

  readMore(): Promise<void> {
    if (this.offset === this.buffer.length) this.release();
    else this.buffer.shift(this.offset);
    this.offset = 0;
    return this.source.readReplies();
  }

  reserveCapacity(bytes: number): ByteBuffer {
    if (this.buffer === EMPTY_BUFFER)
      this.buffer = this.entry.source = bytes > SMALL_BYTES ? bufferPool.acquire() : new ByteBuffer(bytes);
    this.buffer.reserve(bytes);
    return this.buffer;
  }

  /** Discards the unread bytes. Must not be called while a disk read into `buffer` is in flight. */
  release(): void {
    bufferPool.release(this.buffer);
    this.buffer = this.entry.source = EMPTY_BUFFER;
    this.offset = 0;
  }

  /** Reads the next complete value. An error reply is thrown as an `HttpError`. */
  async readValue(): Promise<ReplyValue> {
    for (;;) {
      const { offset } = this;
      const value = this.tryReadValue();
      if (value !== undefined) return value;
      this.offset = offset;
      await this.readMore();
    }
  }

  /** Reads an array header and returns its length, or 0 for a null. An error reply is thrown as an `HttpError`. */
  async readArrayLength(): Promise<number> {
    while (!this.tryReadToken()) await this.readMore();
    if (this.marker === MINUS) throw createCommandError(this.text);
    return Math.max(0, this.size);
  }

  /**
   * Reads one RESP token into `marker`, `start`, `end` and `size`. If `includesPayload` is false, reads only the length
   * line of a bulk string.
   */
  tryReadToken(includesPayload = true): boolean {
    const { bytes, length } = this.buffer;
    let start = this.offset + 1;
    let end = start;
    let size = 0;
    // `size` is meaningful only if the line is a length.
    for (; end < length && bytes[end] !== CR; end++) size = (size * 10 + bytes[end] - ZERO) | 0;
    if (end + 2 > length) return false;
    const marker = bytes[this.offset];
    if (marker !== DOLLAR && marker !== STAR) size = 0;
    else if (bytes[start] === MINUS) size = -1;
    if (marker === DOLLAR && size >= 0 && includesPayload) {
      start = end + 2;
      end = start + size;
      if (end + 2 > length) return false;
    }
    this.marker = marker;
    this.start = start;
    this.end = end;
    this.size = size;
    this.offset = end + 2;
    return true;
  }

  /** Reads one entry into `entry`. Its tokens are `*2`, the ID, the field array's header, and each name and value. */
  tryReadEntry(): boolean {
    const { offset, entry } = this;
    const { starts, ends } = entry;
    let count = 0;
    for (let token = 0, tokenCount = 3; token < tokenCount; token++) {
      if (!this.tryReadToken()) {
        this.offset = offset;
        return false;
      }
      if (token === 2) {
        tokenCount += Math.max(0, this.size);
      } else if (token > 0) {
        starts[count] = this.start;
        ends[count++] = this.end;
      }
    }
    entry.count = count;
    return true;
  }

  private tryReadValue(): ReplyValue | undefined {
    if (!this.tryReadToken()) return undefined;
    const { marker, size } = this;
    if (marker === MINUS) throw createCommandError(this.text);
    if (marker === COLON) return parseInt64(this.text);
    if (size < 0) return null;
    if (marker !== STAR) return this.text;
    const items: ReplyValue[] = [];
    while (items.length < size) {
      const item = this.tryReadValue();
      if (item === undefined) return undefined;
      items.push(item);
    }
    return items;
  }
}
