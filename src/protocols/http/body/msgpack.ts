// Parses MessagePack request bodies. msgpackr has no count or depth limit, so this module reads the container headers
// itself, which also preserves the order and duplicates of map keys. Strings are stored as received, and msgpackr
// decodes the other scalars.
import { isUtf8 } from 'node:buffer';
import { Unpackr } from 'msgpackr';
import type { Limits } from '../../../base/limits.ts';
import { isAscii } from '../../../base/text.ts';
import { HttpError } from '../errors.ts';
import type { BodyBuilder } from './builder.ts';
import { createBodyTooLargeError } from './value.ts';

type Kind = 'scalar' | 'string' | 'binary' | 'extension' | 'array' | 'map';
/**
 * The encoding of a MessagePack type. `length` is a fixed byte or element count. If `lengthBytes` is not 0, the count
 * is instead read from that many bytes after the marker.
 */
type Layout = readonly [kind: Kind, length: number, lengthBytes: number];

/** The layout of each marker byte in the MessagePack specification. 0xc1 is unused. */
const LAYOUTS: ReadonlyArray<Layout | undefined> = [
  ...Array.from({ length: 128 }, (): Layout => ['scalar', 0, 0]),
  ...Array.from({ length: 16 }, (_, length): Layout => ['map', length, 0]),
  ...Array.from({ length: 16 }, (_, length): Layout => ['array', length, 0]),
  ...Array.from({ length: 32 }, (_, length): Layout => ['string', length, 0]),
  ['scalar', 0, 0],
  undefined,
  ...[0, 0].map((length): Layout => ['scalar', length, 0]),
  ...[1, 2, 4].map((lengthBytes): Layout => ['binary', 0, lengthBytes]),
  ...[1, 2, 4].map((lengthBytes): Layout => ['extension', 0, lengthBytes]),
  ...[4, 8, 1, 2, 4, 8, 1, 2, 4, 8].map((length): Layout => ['scalar', length, 0]),
  ...[1, 2, 4, 8, 16].map((length): Layout => ['extension', length, 0]),
  ...[1, 2, 4].map((lengthBytes): Layout => ['string', 0, lengthBytes]),
  ...[2, 4].map((lengthBytes): Layout => ['array', 0, lengthBytes]),
  ...[2, 4].map((lengthBytes): Layout => ['map', 0, lengthBytes]),
  ...Array.from({ length: 32 }, (): Layout => ['scalar', 0, 0]),
];

const UNDEFINED_EXTENSION = 0;
const RECORD_EXTENSION = 0x72;
const TIMESTAMP_EXTENSION = 0xff;
/** The first of the 64 markers that a record definition can bind. */
const FIRST_RECORD_MARKER = 0x40;
const NANOSECONDS_PER_SECOND = 1e9;
const NANOSECONDS_PER_MS = 1e6;
const NON_FINITE_NUMBERS = ['NaN', 'Infinity', '-Infinity'];

const unpackr = new Unpackr({ useRecords: false, int64AsType: 'bigint' });

/** msgpackr's record extension: a map whose names are sent once. */
interface RecordDefinition {
  readonly names: readonly string[];
  /** True if the byte after the marker selects among several definitions with that marker. */
  readonly hasHighByte: boolean;
}

/** Parses concatenated MessagePack values. */
export function parseMsgpack(body: Buffer, builder: BodyBuilder, limits: Limits): void {
  new MsgpackParser(body, builder, limits).parseValues();
}

class MsgpackParser {
  private readonly body: Buffer;
  /** `body` as a Latin-1 string. */
  private readonly text: string;
  private readonly builder: BodyBuilder;
  private readonly limits: Limits;
  /** Maps `marker + 256 * highByte` to a record definition. */
  private readonly records = new Map<number, RecordDefinition>();
  private offset = 0;
  /** `headerOffset` is the offset of the last header read, and `length` is the length that this header declares. */
  private headerOffset = 0;
  private length = 0;
  /** The total size of the decoded strings, which can exceed `body.length` because records repeat their names. */
  private textBytes = 0;

  constructor(body: Buffer, builder: BodyBuilder, limits: Limits) {
    this.body = body;
    this.text = body.toString('latin1');
    this.builder = builder;
    this.limits = limits;
  }

  parseValues(): void {
    while (this.offset < this.body.length) this.parseValue();
    this.builder.bufferedBytes += Math.max(0, this.textBytes - this.body.length);
  }

  private parseValue(): void {
    const { builder } = this;
    const kind = this.readHeader();
    if (kind === 'string') builder.addString(this.countText(this.readString()));
    else if (kind === 'binary') builder.addBinary(this.readPayload());
    else if (kind === 'extension') this.parseExtension();
    else if (kind === 'scalar') this.parseScalar();
    else this.parseContainer(kind === 'map', this.length);
  }

  /** For a msgpackr record, `names` supplies the map keys. Otherwise the keys are read from the body. */
  private parseContainer(isMap: boolean, length: number, names?: readonly string[]): void {
    this.builder.startContainer(isMap);
    for (let index = 0; index < length; index++) {
      if (isMap) this.builder.addName(this.countText(names ? names[index] : this.readName()));
      this.parseValue();
    }
    this.builder.endContainer(isMap);
  }

  private parseScalar(): void {
    const marker = this.body[this.headerOffset];
    let record = this.records.get(marker);
    if (record?.hasHighByte) {
      record = this.records.get(marker + 256 * this.body[this.skipBytes(1)]);
      if (!record) throw this.createSyntaxError('the record is not defined');
    }
    if (record) {
      this.parseContainer(true, record.names.length, record.names);
      return;
    }
    const text = this.readScalar();
    if (NON_FINITE_NUMBERS.includes(text)) this.builder.addString(text);
    else this.builder.addLiteral(text);
  }

  private parseExtension(): void {
    const { body, length } = this;
    const type = body[this.skipBytes(1)];
    const start = this.skipBytes(length);
    if (type === TIMESTAMP_EXTENSION) {
      this.builder.addString(this.formatTimestamp(start, length));
    } else if (type === UNDEFINED_EXTENSION && length === 1) {
      this.builder.addLiteral('null');
    } else if (type === RECORD_EXTENSION && (length === 1 || length === 2)) {
      const marker = FIRST_RECORD_MARKER + (body[start] % FIRST_RECORD_MARKER);
      const record = { names: this.readRecordNames(), hasHighByte: length === 2 };
      this.records.set(marker + (record.hasHighByte ? 256 * body[start + 1] : 0), record);
      this.parseContainer(true, record.names.length, record.names);
    } else {
      throw new HttpError(400, `the supported MessagePack extensions are timestamps and records, not type ${type}`);
    }
  }

  private readRecordNames(): string[] {
    if (this.readHeader() !== 'array') throw this.createSyntaxError("a record's names must be an array");
    const names: string[] = [];
    for (let remainingCount = this.length; remainingCount > 0; remainingCount--) {
      this.builder.countValue();
      names.push(this.readName());
    }
    return names;
  }

  private readName(): string {
    const kind = this.readHeader();
    if (kind === 'string') return this.readString();
    if (kind === 'binary') return this.readPayload();
    if (kind === 'scalar') return this.readScalar();
    throw new HttpError(400, "a map's key cannot be a map, an array or an extension");
  }

  private readHeader(): Kind {
    this.headerOffset = this.offset;
    const layout = LAYOUTS[this.body[this.skipBytes(1)]];
    if (!layout) throw this.createSyntaxError('0xc1 is not a type');
    const [kind, length, lengthBytes] = layout;
    this.length = lengthBytes > 0 ? this.body.readUIntBE(this.skipBytes(lengthBytes), lengthBytes) : length;
    return kind;
  }

  private readScalar(): string {
    this.skipBytes(this.length);
    const value: unknown = unpackr.unpack(this.body, { start: this.headerOffset, end: this.offset });
    return Object.is(value, -0) ? '-0' : String(value);
  }

  private readPayload(): string {
    return this.text.slice(this.skipBytes(this.length), this.offset);
  }

  private readString(): string {
    const bytes = this.readPayload();
    if (isAscii(bytes) || isUtf8(this.body.subarray(this.offset - bytes.length, this.offset))) return bytes;
    throw new HttpError(400, 'a MessagePack string is not UTF-8. Send it as binary');
  }

  /** Returns ISO 8601 text with three decimals, or nine if the timestamp has sub-millisecond precision. */
  private formatTimestamp(start: number, length: number): string {
    const { body } = this;
    let seconds = Number.NaN;
    let nanoseconds = 0;
    if (length === 4) {
      seconds = body.readUInt32BE(start);
    } else if (length === 8) {
      nanoseconds = body.readUInt32BE(start) >>> 2;
      seconds = body.readUIntBE(start + 3, 5) % 2 ** 34;
    } else if (length === 12) {
      nanoseconds = body.readUInt32BE(start);
      seconds = Number(body.readBigInt64BE(start + 4));
    }
    const date = new Date(1000 * seconds + Math.floor(nanoseconds / NANOSECONDS_PER_MS));
    if (Number.isNaN(date.getTime()) || nanoseconds >= NANOSECONDS_PER_SECOND) {
      throw this.createSyntaxError('the timestamp is invalid');
    }
    const text = date.toISOString();
    const extraNanoseconds = nanoseconds % NANOSECONDS_PER_MS;
    return extraNanoseconds === 0 ? text : `${text.slice(0, -1)}${String(extraNanoseconds).padStart(6, '0')}Z`;
  }

  private countText(bytes: string): string {
    this.textBytes += bytes.length;
    if (this.textBytes > this.limits.httpBodyBytes) throw createBodyTooLargeError(this.limits);
    return bytes;
  }

  /** Advances `offset` by `byteCount`, and returns the previous offset. */
  private skipBytes(byteCount: number): number {
    const { offset } = this;
    if (offset + byteCount > this.body.length) throw this.createSyntaxError('the body ends inside a value');
    this.offset += byteCount;
    return offset;
  }

  private createSyntaxError(reason: string): HttpError {
    return new HttpError(400, `the body is not MessagePack at offset ${this.headerOffset}: ${reason}`);
  }
}
