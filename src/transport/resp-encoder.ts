import { COLON, DOLLAR, PLUS, STAR } from '../base/ascii.ts';
import { ByteBuffer } from '../base/byte-buffer.ts';
import type { Int64 } from '../base/int64.ts';
import type { Protocol } from '../execution/reply.ts';
import { appendIdBulk } from '../index/id-text.ts';
import type { StreamId } from '../index/stream-id.ts';

const MAP = 0x25;
const SET = 0x7e;
const PUSH = 0x3e;
const VERBATIM = 0x3d;
const MAX_ERROR_BYTES = 8192;
const INITIAL_BYTES = 256;

/** `message` may quote client input, so its line breaks are replaced to prevent reply injection. */
export function formatErrorLine(message: string): string {
  return `-${message.slice(0, MAX_ERROR_BYTES).replace(/[\r\n]/g, ' ')}\r\n`;
}

export abstract class Encoder {
  protocol: Protocol = 2;
  protected readonly text = new ByteBuffer(INITIAL_BYTES);

  /** Enforces the buffer limit. Called before each string or array is written. */
  protected abstract checkSize(): void;

  writeStatus(text: string): void {
    this.text.appendLine(PLUS, text);
  }

  writeError(message: string): void {
    this.checkSize();
    this.text.appendText(formatErrorLine(message));
  }

  writeInteger(value: Int64): void {
    if (typeof value === 'number' && value >= 0 && value < 2 ** 31) this.text.appendLengthLine(COLON, value);
    else this.text.appendText(`:${value}\r\n`);
  }

  writeBulk(value: string): void {
    this.checkSize();
    this.text.appendBulkString(DOLLAR, value);
  }

  writeDouble(value: string): void {
    if (this.protocol === 3) this.text.appendText(`,${value}\r\n`);
    else this.writeBulk(value);
  }

  writeId(id: StreamId): void {
    appendIdBulk(this.text, id);
  }

  writeVerbatim(value: string): void {
    this.checkSize();
    if (this.protocol === 3) this.text.appendBulkString(VERBATIM, `txt:${value}`);
    else this.writeBulk(value);
  }

  writeNil(): void {
    this.text.appendText(this.protocol === 3 ? '_\r\n' : '$-1\r\n');
  }

  writeNilArray(): void {
    this.text.appendText(this.protocol === 3 ? '_\r\n' : '*-1\r\n');
  }

  writeArrayHeader(length: number): void {
    this.checkSize();
    this.text.appendLengthLine(STAR, length);
  }

  writeMapHeader(pairCount: number): void {
    if (this.protocol === 3) this.text.appendLengthLine(MAP, pairCount);
    else this.writeArrayHeader(2 * pairCount);
  }

  writePushHeader(length: number): void {
    this.text.appendLengthLine(this.protocol === 3 ? PUSH : STAR, length);
  }

  writeSetHeader(length: number): void {
    this.text.appendLengthLine(this.protocol === 3 ? SET : STAR, length);
  }
}
