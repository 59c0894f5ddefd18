import { ByteBuffer } from '../../../base/byte-buffer.ts';
import { KIB, MIB } from '../../../base/limits.ts';
import type { ReplyReader } from '../reply-reader.ts';
import type { EntryEncoder } from './format.ts';
import { LargeValue } from './large-value.ts';
import { scanStrings } from './string-scan.ts';

const scratch = new ByteBuffer(128 * KIB);

/** Returns a copy of the bytes that `writeChunk` appends. */
export function buildChunk(writeChunk: (out: ByteBuffer) => void): Buffer {
  try {
    writeChunk(scratch);
    return Buffer.from(scratch.slice());
  } finally {
    scratch.clear(MIB);
  }
}

/** Encodes the next `count` entries of `replies` in chunks. */
export class EntryChunker {
  /** `writtenCount` and `lastId` include a partly written entry. */
  writtenCount = 0;
  lastId: string | undefined = undefined;
  private readonly replies: ReplyReader;
  private count: number;
  private readonly encoder: EntryEncoder;
  private largeEntry: LargeValue | undefined = undefined;

  constructor(replies: ReplyReader, count: number, encoder: EntryEncoder) {
    this.replies = replies;
    this.count = count;
    this.encoder = encoder;
  }

  get isDone(): boolean {
    return this.writtenCount === this.count && !this.isInsideEntry;
  }

  get isInsideEntry(): boolean {
    return this.largeEntry !== undefined;
  }

  /** Skips the remaining entries. A partly written entry must still be completed. */
  truncate(): void {
    this.count = this.writtenCount;
  }

  async next(): Promise<Buffer> {
    while (!this.tryRead()) await this.readMore();
    return buildChunk((out) => this.appendAvailable(out));
  }

  /** Returns true if `appendAvailable` has input, or false if the caller must await `readMore`. */
  tryRead(): boolean {
    return this.largeEntry ? this.largeEntry.hasInput : this.replies.tryReadEntry();
  }

  readMore(): Promise<void> {
    if (this.largeEntry) return this.largeEntry.readMore();
    return this.replies.isAtLargeEntry ? this.startLargeEntry() : this.replies.readMore();
  }

  /** Appends the complete buffered entries, or the buffered part of `largeEntry`, to `out`. */
  appendAvailable(out: ByteBuffer): void {
    if (!this.largeEntry) this.appendCompleteEntries(out);
    else if (this.largeEntry.appendAvailable(out)) this.largeEntry = undefined;
  }

  private appendCompleteEntries(out: ByteBuffer): void {
    const { replies, encoder } = this;
    const { entry } = replies;
    let idStart: number;
    let idEnd: number;
    do {
      encoder.appendEntry(out, entry, this.writtenCount++ === 0);
      idStart = entry.starts[0];
      idEnd = entry.ends[0];
    } while (this.writtenCount < this.count && replies.tryReadEntry());
    this.lastId = entry.source.bytes.toString('latin1', idStart, idEnd);
  }

  private async startLargeEntry(): Promise<void> {
    const { replies } = this;
    await replies.readArrayLength();
    const id = (await replies.readValue()) as string;
    const stringCount = await replies.readArrayLength();
    const scan = await scanStrings(replies, stringCount);
    const encoder = this.encoder.createSliceEncoder(id, scan, this.writtenCount++ === 0);
    this.largeEntry = new LargeValue(replies, stringCount, encoder);
    this.lastId = id;
  }
}
