// The encodings of the fields of packed effects.
import type { ByteBuffer } from '../base/byte-buffer.ts';
import { getHighWord, getLowWord, type Int64, joinWords } from '../base/int64.ts';
import { MAX_VARINT_BYTES, VarintReader, writeVarint, writeWord } from '../base/varint.ts';
import { StreamId } from '../index/stream-id.ts';
import type { Key } from './key.ts';

const DOUBLE_BYTES = 8;

export function appendHeader(out: ByteBuffer, code: number, key: Pick<Key, 'database' | 'number'>): void {
  const bytes = out.reserve(3 * MAX_VARINT_BYTES);
  out.length = writeVarint(bytes, writeWord(bytes, writeWord(bytes, out.length, code), key.database), key.number);
}

export function appendVarint(out: ByteBuffer, value: number): void {
  out.length = writeVarint(out.reserve(MAX_VARINT_BYTES), out.length, value);
}

export function appendId(out: ByteBuffer, id: StreamId): void {
  const bytes = out.reserve(4 * MAX_VARINT_BYTES);
  const offset = writeWord(bytes, writeWord(bytes, out.length, id.msHigh), id.msLow);
  out.length = writeWord(bytes, writeWord(bytes, offset, id.seqHigh), id.seqLow);
}

export function appendInt64(out: ByteBuffer, value: Int64): void {
  const bytes = out.reserve(2 * MAX_VARINT_BYTES);
  out.length = writeWord(bytes, writeWord(bytes, out.length, getHighWord(value)), getLowWord(value));
}

export function appendDouble(out: ByteBuffer, value: number): void {
  out.length = out.reserve(DOUBLE_BYTES).writeDoubleLE(value, out.length);
}

export function appendText(out: ByteBuffer, text: string): void {
  appendVarint(out, text.length);
  out.appendText(text);
}

export class FieldReader extends VarintReader {
  declare bytes: Buffer;

  readId(): StreamId {
    return new StreamId(this.readVarint(), this.readVarint(), this.readVarint(), this.readVarint());
  }

  readInt64(): Int64 {
    return joinWords(this.readVarint() | 0, this.readVarint());
  }

  readDouble(): number {
    this.offset += DOUBLE_BYTES;
    return this.bytes.readDoubleLE(this.offset - DOUBLE_BYTES);
  }

  readText(): string {
    const length = this.readVarint();
    this.offset += length;
    return this.bytes.toString('latin1', this.offset - length, this.offset);
  }
}
