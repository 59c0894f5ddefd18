// Encodes replies in the format of Upstash's REST API: {"result": …} or {"error": "…"}.
import { COLON, MINUS, PLUS, STAR } from '../../../base/ascii.ts';
import type { ByteBuffer } from '../../../base/byte-buffer.ts';
import { fromBytes, toBytes } from '../../../base/text.ts';
import { createCommandError } from '../errors.ts';
import type { ReplyReader } from '../reply-reader.ts';
import { buildChunk } from './entry-chunker.ts';
import { appendEscapedSlice, appendJsonString } from './json.ts';
import { appendBase64Slice, LargeValue } from './large-value.ts';
import { scanStrings } from './string-scan.ts';

/** Transcodes RESP replies to JSON token by token, so memory use does not depend on the reply size. */
export class ResultEncoder {
  private readonly replies: ReplyReader;
  private readonly isBase64: boolean;
  /** The remaining element count of each open array. Index 0 counts top-level replies. */
  private readonly remainingCounts: number[] = [];
  private isSingleResult = false;

  constructor(replies: ReplyReader, isBase64: boolean) {
    this.replies = replies;
    this.isBase64 = isBase64;
  }

  /** Encodes one reply. An error reply is thrown as an `HttpError`. */
  encodeSingle(): AsyncGenerator<Buffer, void> {
    this.isSingleResult = true;
    return this.generateChunks(1);
  }

  async *encodeList(count: number): AsyncGenerator<Buffer, void> {
    yield Buffer.from('[');
    yield* this.generateChunks(count);
    yield Buffer.from(']');
  }

  private async *generateChunks(count: number): AsyncGenerator<Buffer, void> {
    const { replies, remainingCounts } = this;
    remainingCounts.push(count);
    while (remainingCounts[0] > 0) {
      if (replies.tryReadToken()) {
        yield buildChunk((out) => {
          do this.appendToken(out);
          while (remainingCounts[0] > 0 && replies.tryReadToken());
        });
      } else if (replies.isAtLargeString) {
        yield* this.encodeLargeString();
      } else {
        await replies.readMore();
      }
    }
  }

  private async *encodeLargeString(): AsyncGenerator<Buffer, void> {
    const isBinary = !this.isBase64 && (await scanStrings(this.replies, 1)).binaryFlags[0] === 1;
    const value = new LargeValue(this.replies, 1, {
      prefix: (this.remainingCounts.length === 1 ? '{"result":' : '') + (isBinary ? '{"base64":"' : '"'),
      suffix: isBinary ? '"}' : '"',
      startString() {},
      visitSlice: isBinary || this.isBase64 ? appendBase64Slice : appendEscapedSlice,
    });
    for (let isComplete = false; !isComplete;) {
      if (!value.hasInput) await value.readMore();
      yield buildChunk((out) => {
        isComplete = value.appendAvailable(out);
        if (isComplete) this.appendDelimiters(out);
      });
    }
  }

  private appendToken(out: ByteBuffer): void {
    const { remainingCounts } = this;
    const { marker, size } = this.replies;
    if (remainingCounts.length === 1) out.appendText(marker === MINUS ? '{"error":' : '{"result":');
    if (marker === STAR && size > 0) {
      out.appendText('[');
      remainingCounts.push(size);
      return;
    }
    this.appendScalar(out, remainingCounts.length === 1);
    this.appendDelimiters(out);
  }

  /** Appends the closing brackets and the comma that follow a scalar. */
  private appendDelimiters(out: ByteBuffer): void {
    const { remainingCounts } = this;
    while (--remainingCounts[remainingCounts.length - 1] === 0 && remainingCounts.length > 1) {
      remainingCounts.pop();
      out.appendText(']');
    }
    if (remainingCounts.length === 1) out.appendText('}');
    if (remainingCounts[remainingCounts.length - 1] > 0) out.appendText(',');
  }

  private appendScalar(out: ByteBuffer, isTopLevel: boolean): void {
    const { replies } = this;
    const { marker, size, buffer, start, end } = replies;
    const formatBase64 = (): string => `"${buffer.bytes.toString('base64', start, end)}"`;
    if (marker === MINUS && this.isSingleResult) throw createCommandError(replies.text);
    if (marker === MINUS) out.appendText(toBytes(JSON.stringify(fromBytes(replies.text))));
    else if (size < 0) out.appendText('null');
    else if (marker === STAR) out.appendText('[]');
    else if (marker === COLON) out.append(buffer, start, end);
    else if (this.isBase64 && !(isTopLevel && marker === PLUS && replies.text === 'OK')) out.appendText(formatBase64());
    else if (!appendJsonString(out, buffer, start, end)) out.appendText(`{"base64":${formatBase64()}}`);
  }
}
