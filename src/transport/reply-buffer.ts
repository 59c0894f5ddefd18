// A client's unsent replies. RESP framing is encoded immediately into `text`. Stream entries are copied from the log
// only as the socket drains: an `Insert` records the offset in `text` at which a selection of entries belongs. A
// `CommitBarrier` withholds all output from its offset until its batch is committed.
//
//   text      :1\r\n *2\r\n           $3\r\n1-5\r\n
//   inserts                ^ 2 entries
//   barriers                          ^ batch 7
import type { ByteBuffer } from '../base/byte-buffer.ts';
import { getErrorMessage } from '../base/errors.ts';
import { KIB, type Limits } from '../base/limits.ts';
import type { Position } from '../base/position.ts';
import { Queue } from '../base/queue.ts';
import type { Reply } from '../execution/reply.ts';
import type { Statistics } from '../execution/statistics.ts';
import type { Selection } from '../index/selection.ts';
import type { CommitWatermark } from '../log/commit-watermark.ts';
import type { Log } from '../log/log.ts';
import type { PendingRead } from '../log/log-reader.ts';
import type { Pin, ReplyQueue } from '../log/pins.ts';
import type { Client } from './client.ts';
import { DecodeAhead } from './decode-ahead.ts';
import { MAX_READ_AHEAD_BYTES, planReadAhead } from './read-ahead.ts';
import { Encoder, formatErrorLine } from './resp-encoder.ts';

const RETAINED_TEXT_BYTES = 64 * KIB;
/** The estimated heap size of an insert, excluding its runs. */
const INSERT_BYTES = 320;

/** One reply's range in `text`. All offsets are relative to the first byte of the session's output. */
interface Span {
  readonly start: number;
  end: number;
}

interface Insert {
  readonly offset: number;
  readonly selection: Selection;
  readonly reply: Span;
  /** Delays the deletion of segments that became obsolete while `selection` was unsent. */
  pin: Pin | undefined;
  readonly bufferedBytes: number;
  /** The insert's contribution to `unsentBytes`. */
  readonly weight: number;
}

interface CommitBarrier {
  readonly offset: number;
  readonly batch: number;
}

export class ReplyBuffer extends Encoder implements Reply, ReplyQueue {
  overflowReason: string | undefined = undefined;
  private readonly client: Client;
  private isRegistered = false;
  private readonly log: Log;
  private readonly watermark: CommitWatermark;
  private readonly limits: Limits;
  private readonly statistics: Statistics;
  private readonly decodeAhead: DecodeAhead;
  private readonly inserts = new Queue<Insert>();
  private readonly barriers = new Queue<CommitBarrier>();
  private lastBarrierBatch = 0;
  /** The offset of `text`'s first byte in the session's total output. */
  private baseOffset = 0;
  private sentOffset = 0;
  private replyStart = 0;
  private openReply: Span | undefined = undefined;
  private insertBytes = 0;
  private insertWeight = 0;
  /** The index in the first insert's `selection.runs` of the next run to copy. */
  private runIndex = 0;
  private runCopiedBytes = 0;
  /**
   * `chunkReply` is the last reply with entries in the latest chunk. `chunkReplyOffset` is its offset in that chunk, or
   * -1 if it began in an earlier chunk.
   */
  private chunkReply: Span | undefined = undefined;
  private chunkReplyOffset = -1;

  constructor(client: Client) {
    super();
    const { storage, limits, statistics } = client.context.services;
    this.client = client;
    this.watermark = client.context.watermark;
    this.log = storage.log;
    this.decodeAhead = new DecodeAhead(storage.log.reader);
    this.statistics = statistics;
    this.limits = limits;
  }

  get bufferedBytes(): number {
    return this.text.length + this.insertBytes;
  }

  get unsentTextBytes(): number {
    return this.endOffset - this.sentOffset;
  }

  /** The estimated size of the unsent text and entries. */
  get unsentBytes(): number {
    return this.unsentTextBytes + this.insertWeight;
  }

  get hasEntries(): boolean {
    return this.inserts.first !== undefined;
  }

  /** True if some output is committed and unsent. */
  get isReady(): boolean {
    const limit = this.getSendableEnd();
    // Every reply starts with text, so an insert exactly at `limit` belongs to the preceding reply.
    return this.sentOffset < limit || (this.inserts.first !== undefined && this.inserts.first.offset <= limit);
  }

  get awaitsCommit(): boolean {
    return this.getSendableEnd() < this.endOffset;
  }

  get isAboveHighWaterMark(): boolean {
    return this.unsentBytes >= this.limits.unsentReplyBytes;
  }

  private get endOffset(): number {
    return this.baseOffset + this.text.length;
  }

  protected checkSize(): void {
    const limit = this.limits.clientBufferBytes;
    if (this.overflowReason) this.discardReplies();
    else if (this.bufferedBytes > limit) this.abortOutput(`reply buffer exceeded the limit of ${limit} bytes`);
  }

  abortOutput(reason: string): void {
    this.overflowReason ??= reason;
    this.discardReplies();
  }

  writeMessage(parts: readonly string[]): void {
    const limit = this.limits.subscriberBufferBytes;
    if (parts.reduce((sum, part) => sum + part.length, this.unsentTextBytes) > limit) {
      this.abortOutput(`subscriber output exceeded the limit of ${limit} bytes`);
    }
    if (this.overflowReason) return;
    this.writePushHeader(parts.length);
    for (const part of parts) this.writeBulk(part);
  }

  writeEntries(selection: Selection): void {
    if (selection.count === 0) return;
    this.checkSize();
    this.decodeAhead.beginSelection(selection);
    this.statistics.entriesRead += selection.count;
    this.openReply ??= { start: this.replyStart, end: Number.POSITIVE_INFINITY };
    const bufferedBytes = INSERT_BYTES + 8 * selection.runs.length;
    const weight = selection.hasMoreWindows ? this.limits.unsentReplyBytes : bufferedBytes + selection.runBytes;
    if (!this.isRegistered) this.log.pins.queues.add(this);
    this.isRegistered = true;
    const { endOffset: offset, openReply: reply } = this;
    this.inserts.push({ offset, selection, reply, pin: undefined, bufferedBytes, weight });
    this.insertBytes += bufferedBytes;
    this.insertWeight += weight;
  }

  end(batch: number): void {
    if (batch > this.lastBarrierBatch && batch > this.watermark.committedBatch) {
      this.barriers.push({ offset: this.replyStart, batch });
      this.lastBarrierBatch = batch;
    }
    this.replyStart = this.endOffset;
    if (this.openReply) this.openReply.end = this.replyStart;
    this.openReply = undefined;
  }

  /**
   * Moves committed output into the free space of `chunk`. If a reply needs a disk read, no later reply is added, so
   * that an error reply can replace it if the read fails.
   */
  fillChunk(chunk: ByteBuffer, pendingRead: PendingRead): void {
    const { inserts, text } = this;
    let limit = this.getSendableEnd();
    const firstOffset = this.sentOffset;
    this.chunkReplyOffset = -1;
    while (chunk.length < chunk.capacity) {
      const insert = inserts.first && inserts.first.offset <= limit ? inserts.first : undefined;
      const stop = Math.min(insert?.offset ?? limit, this.sentOffset + chunk.capacity - chunk.length);
      chunk.append(text, this.sentOffset - this.baseOffset, stop - this.baseOffset);
      this.sentOffset = stop;
      if (insert?.offset !== stop) break;
      if (insert.reply !== this.chunkReply) {
        this.chunkReply = insert.reply;
        this.chunkReplyOffset = insert.reply.start >= firstOffset ? chunk.length - (stop - insert.reply.start) : -1;
      }
      const isCopied = this.copyEntries(insert.selection, chunk, pendingRead);
      if (pendingRead.pendingRangeCount > 0) limit = insert.reply.end;
      if (pendingRead.needsIo) this.readAhead(insert.selection, pendingRead);
      if (!isCopied) continue;
      this.decodeAhead.endSelection(insert.selection);
      this.dropInsert(insert);
    }
    this.dropSentText();
  }

  /**
   * Fills `chunk` with the unsent bytes from `offset` on, and leaves them unsent. `offset` must lie within the entry or
   * string in which the last `fillChunk` ended.
   */
  peekChunk(offset: number, chunk: ByteBuffer, pendingRead: PendingRead): void {
    const insert = this.inserts.first;
    const freeBytes = chunk.capacity - chunk.length;
    if (insert?.offset === this.sentOffset) {
      const { runs } = insert.selection;
      const runOffset = this.runCopiedBytes + offset;
      const length = Math.min(freeBytes, runs[this.runIndex + 1] - runOffset);
      this.log.reader.append((runs[this.runIndex] + runOffset) as Position, length, chunk, pendingRead);
    } else {
      const start = this.sentOffset - this.baseOffset + offset;
      chunk.append(this.text, start, Math.min(start + freeBytes, this.text.length));
    }
  }

  /**
   * If `pendingRead` fails, replaces the last reply in `chunk` with an error reply. Returns the error message instead
   * if there is no `chunk`, or part of that reply has already been sent.
   */
  async waitForDiskRead(pendingRead: PendingRead, chunk?: ByteBuffer): Promise<string | undefined> {
    try {
      await pendingRead.waitForCompletion();
    } catch (error) {
      const cause = getErrorMessage(error);
      this.client.context.logger.error({ cause }, 'could not read entries');
      if (!chunk || !this.chunkReply || this.chunkReplyOffset < 0) return cause;
      chunk.length = this.chunkReplyOffset;
      chunk.appendText(formatErrorLine(`ERR ${cause}`));
      while (this.inserts.first?.reply === this.chunkReply) this.dropInsert(this.inserts.first);
      this.sentOffset = this.chunkReply.end;
    }
    return undefined;
  }

  pinSelections(pin: Pin): void {
    for (const insert of this.inserts.toArray()) {
      if (insert.pin) continue;
      insert.pin = pin;
      pin.referenceCount++;
    }
  }

  listSelections(pin: Pin): Selection[] {
    return this.inserts.toArray().flatMap((insert) => (insert.pin === pin ? insert.selection : []));
  }

  evictClient(reason: string): void {
    this.abortOutput(reason);
    this.client.closeWithReason(reason);
  }

  discardReplies(): void {
    if (this.isRegistered) this.log.pins.queues.delete(this);
    this.isRegistered = false;
    while (this.inserts.first) this.dropInsert(this.inserts.first);
    this.sentOffset = this.endOffset;
    this.dropSentText();
  }

  private getSendableEnd(): number {
    const { barriers } = this;
    while (barriers.first && barriers.first.batch <= this.watermark.committedBatch) barriers.removeFirst();
    return barriers.first?.offset ?? this.endOffset;
  }

  /** Copies the next bytes of `selection` into `chunk`. Returns true once all of `selection` has been copied. */
  private copyEntries(selection: Selection, chunk: ByteBuffer, pendingRead: PendingRead): boolean {
    while (chunk.length < chunk.capacity) {
      const { runs } = selection;
      if (this.runIndex === 0 && this.runCopiedBytes === 0) this.log.reader.prefetchRuns(runs);
      const remainingBytes = runs[this.runIndex + 1] - this.runCopiedBytes;
      const length = Math.min(remainingBytes, chunk.capacity - chunk.length);
      this.log.reader.append((runs[this.runIndex] + this.runCopiedBytes) as Position, length, chunk, pendingRead);
      this.runCopiedBytes = length === remainingBytes ? 0 : this.runCopiedBytes + length;
      if (length === remainingBytes) this.runIndex += 2;
      if (this.runIndex < runs.length) continue;
      if (!selection.advanceWindow()) return true;
      this.runIndex = 0;
    }
    return false;
  }

  /** Prefetches the rest of `selection`, and then the entries that a sequential reader will request next. */
  private readAhead(selection: Selection, pendingRead: PendingRead): void {
    const runs = selection.listRuns(this.runIndex, this.runCopiedBytes, MAX_READ_AHEAD_BYTES);
    this.log.reader.loadRuns(runs.concat(planReadAhead(selection)), pendingRead);
    pendingRead.needsIo = false;
  }

  private dropInsert(insert: Insert): void {
    this.inserts.removeFirst();
    if (insert.pin) insert.pin.referenceCount--;
    this.insertBytes -= insert.bufferedBytes;
    this.insertWeight -= insert.weight;
    this.runIndex = this.runCopiedBytes = 0;
  }

  /** Compacts `text` only when at least half is sent, which keeps the amortized cost per byte constant. */
  private dropSentText(): void {
    const sentBytes = this.sentOffset - this.baseOffset;
    if (2 * sentBytes < this.text.length) return;
    if (sentBytes === this.text.length) this.text.clear(RETAINED_TEXT_BYTES);
    else this.text.shift(sentBytes);
    this.baseOffset = this.sentOffset;
  }
}
