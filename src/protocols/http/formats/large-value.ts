// An entry or a string that does not fit in the reply buffer is encoded a slice at a time, as the socket drains.
import type { ByteBuffer } from '../../../base/byte-buffer.ts';
import type { ReplyReader } from '../reply-reader.ts';

const BASE64_GROUP_BYTES = 3;

/** `prefix` and `suffix` are Latin-1 strings that surround the encoded strings. */
export interface SliceEncoder extends StringVisitor<ByteBuffer> {
  readonly prefix: string;
  readonly suffix: string;
}

/** Returns an encoder that writes only `prefix`, and discards the strings that it visits. */
export function createOmittingEncoder(prefix: string): SliceEncoder {
  return { prefix, suffix: '', startString() {}, visitSlice: (_out, _source, _start, end) => end };
}

export const appendBase64Slice: SliceEncoder['visitSlice'] = (out, source, start, end, isLast) => {
  const sliceEnd = isLast ? end : end - ((end - start) % BASE64_GROUP_BYTES);
  out.appendText(source.bytes.toString('base64', start, sliceEnd));
  return sliceEnd;
};

/** Encodes the next `stringCount` bulk strings incrementally. */
export class LargeValue {
  /** True if `replies` may have buffered bytes that `appendAvailable` has not yet encoded. */
  hasInput = true;
  private readonly replies: ReplyReader;
  private readonly reader: StringReader<ByteBuffer>;
  private readonly suffix: string;
  private unwrittenPrefix: string;

  constructor(replies: ReplyReader, stringCount: number, encoder: SliceEncoder) {
    this.replies = replies;
    this.reader = new StringReader(replies, stringCount, encoder);
    this.unwrittenPrefix = encoder.prefix;
    this.suffix = encoder.suffix;
  }

  /** Encodes the buffered input into `out`. Returns true once the last string and `suffix` are written. */
  appendAvailable(out: ByteBuffer): boolean {
    out.appendText(this.unwrittenPrefix);
    this.unwrittenPrefix = '';
    this.hasInput = false;
    const isComplete = this.reader.readAvailable(out);
    if (isComplete) out.appendText(this.suffix);
    return isComplete;
  }

  async readMore(): Promise<void> {
    await this.replies.readMore();
    this.hasInput = true;
  }
}

const CRLF_BYTES = 2;

/** Receives bulk strings in slices. `context` is the argument of `StringReader.readAvailable`. */
export interface StringVisitor<Context> {
  startString(context: Context, index: number, byteCount: number): void;
  /** Returns the offset up to which the slice was consumed, which must be `end` if `isLast`. */
  visitSlice(context: Context, source: ByteBuffer, start: number, end: number, isLast: boolean): number;
}

/** Passes the next `stringCount` bulk strings of a reply to `visitor` in slices. */
export class StringReader<Context> {
  private readonly replies: ReplyReader;
  private readonly stringCount: number;
  private readonly visitor: StringVisitor<Context>;
  private index = 0;
  /** The unread length of the current string, or undefined between strings. */
  private remainingBytes: number | undefined = undefined;

  constructor(replies: ReplyReader, stringCount: number, visitor: StringVisitor<Context>) {
    this.replies = replies;
    this.stringCount = stringCount;
    this.visitor = visitor;
  }

  /** Visits the buffered bytes. Returns true after the last string, or false if `replies.readMore()` is needed. */
  readAvailable(context: Context): boolean {
    const { replies, visitor } = this;
    for (; this.index < this.stringCount; this.index++) {
      if (this.remainingBytes === undefined) {
        if (!replies.tryReadToken(false)) return false;
        this.remainingBytes = replies.size;
        visitor.startString(context, this.index, replies.size);
      }
      const { offset, unreadBytes } = replies;
      const isLast = unreadBytes >= this.remainingBytes + CRLF_BYTES;
      const end = offset + Math.min(this.remainingBytes, unreadBytes);
      const consumedBytes = visitor.visitSlice(context, replies.buffer, offset, end, isLast) - offset;
      if (!isLast) {
        replies.offset += consumedBytes;
        this.remainingBytes -= consumedBytes;
        return false;
      }
      replies.offset = end + CRLF_BYTES;
      this.remainingBytes = undefined;
    }
    return true;
  }
}
