// The run loop of one session, for a RESP connection or an HTTP request. Commands run in time slices, and pause while
// the session is blocked, or the reply buffer or the log writer is above its high-water mark.

import { TIME_SLICE_MS } from '../base/tuning.ts';
import { dispatchCommand } from '../execution/dispatch.ts';
import type { Request } from '../execution/request.ts';
import { Session, type Transport } from '../execution/session.ts';
import type { CommitListener } from '../log/commit-watermark.ts';
import type { LogWriter } from '../log/log-writer.ts';
import type { Client } from './client.ts';
import { ReplyBuffer } from './reply-buffer.ts';

const ARGUMENTS_PER_CLOCK_CHECK = 256;

export interface CommandSource extends Transport, CommitListener {
  readonly acceptsCommands: boolean;
  readonly hasUnreadInput: boolean;
  /**
   * Returns the next command, which is valid until the next call. For a request with no arguments, `runSlice` only
   * checks its deadline.
   */
  readRequest(): Request | undefined;
}

export class CommandRunner implements CommitListener {
  readonly session: Session;
  readonly replyBuffer: ReplyBuffer;
  awaitsCommit = false;
  isClosed = false;
  bufferedBytes = 0;
  private readonly client: Client;
  private readonly source: CommandSource;
  private readonly writer: LogWriter;

  constructor(client: Client, source: CommandSource) {
    const { services } = client.context;
    this.client = client;
    this.source = source;
    this.writer = services.storage.log.writer;
    this.replyBuffer = new ReplyBuffer(client);
    this.session = new Session(services, this.replyBuffer, source);
  }

  get canRun(): boolean {
    const hasBackpressure = this.replyBuffer.isAboveHighWaterMark || this.writer.isAboveHighWaterMark;
    return this.source.acceptsCommands && !this.session.isBlocked && !hasBackpressure;
  }

  /** Runs commands until the input ends, backpressure applies, or the slice that began at `startedMs` expires. */
  runSlice(startedMs: number): void {
    const { source, session, replyBuffer } = this;
    const { clock, timer, blockedReads } = session.services;
    const deadlineMs = startedMs + TIME_SLICE_MS;
    for (let uncheckedCount = 0; this.canRun && !replyBuffer.overflowReason;) {
      const request = session.deferredCommand?.request ?? source.readRequest();
      if (!request) return;
      // A command can retry every blocked read, so `blockedReads.count` is part of its cost.
      uncheckedCount += (request.count || ARGUMENTS_PER_CLOCK_CHECK) + blockedReads.count;
      if (request.count > 0) dispatchCommand(session, request);
      if (timer.lastTimestampMs > deadlineMs && source.hasUnreadInput) return;
      if (uncheckedCount < ARGUMENTS_PER_CLOCK_CHECK) continue;
      if (clock.elapsedMs() > deadlineMs) return;
      uncheckedCount = 0;
    }
  }

  /** If a reply or the next command waits for a commit, requests one `source.onCommit` call and returns true. */
  subscribeToCommit(hasCommands: boolean): boolean {
    if (!this.replyBuffer.awaitsCommit && !(hasCommands && this.writer.isAboveHighWaterMark)) return false;
    if (!this.awaitsCommit) this.client.context.watermark.notifyOnCommit(this);
    this.awaitsCommit = true;
    return true;
  }

  onCommit(): void {
    this.awaitsCommit = false;
    this.source.onCommit();
  }

  /** Counts the session, its replies and `protocolBytes` against the client's buffer limits. */
  reportBufferedBytes(protocolBytes: number): void {
    const { replyBuffer } = this;
    if (this.isClosed) return;
    if (replyBuffer.overflowReason) this.client.closeWithReason(replyBuffer.overflowReason);
    else this.setBufferedBytes(protocolBytes + replyBuffer.bufferedBytes + this.session.bufferedBytes);
  }

  close(): void {
    this.isClosed = true;
    this.session.close();
    this.replyBuffer.discardReplies();
    this.setBufferedBytes(0);
  }

  private setBufferedBytes(totalBytes: number): void {
    const deltaBytes = totalBytes - this.bufferedBytes;
    this.bufferedBytes = totalBytes;
    this.client.addBufferedBytes(deltaBytes);
  }
}
