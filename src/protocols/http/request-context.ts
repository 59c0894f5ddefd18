// The session of one HTTP request. Queued commands run when their replies are read. RESP connections use the same
// `CommandRunner`, so both protocols have the same durability and backpressure.
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { assert } from '../../base/errors.ts';
import { KIB, type Limits, MIB } from '../../base/limits.ts';
import { TIME_SLICE_MS } from '../../base/tuning.ts';
import { Request } from '../../execution/request.ts';
import type { ConnectionInfo, Services, Session } from '../../execution/session.ts';
import { PendingRead } from '../../log/log-reader.ts';
import { CommandRunner, type CommandSource } from '../../transport/command-runner.ts';
import type { BudgetListener } from '../../transport/loop-budget.ts';
import type { HttpClient } from './client.ts';
import { HttpError } from './errors.ts';
import { bufferPool, ReplyReader, type ReplySource, type ReplyValue } from './reply-reader.ts';

const CHUNK_BYTES = 64 * KIB;
/** A request's first reply bypasses the loop budget up to this size. */
const SMALL_REPLY_BYTES = 2 * KIB;
// Work after an `await` cannot be timed, so these estimated costs are subtracted from the loop budget in advance.
const COMMAND_MS = 0.005;
const CHUNK_MS = 0.04;
const BYTE_MS = 4e-6;

/** All requests share this buffer, because each command is consumed or copied before the next is encoded. */
const commandBytes = new ByteBuffer(16 * KIB);

/** A command name and its arguments, as Latin-1 strings with one byte per character. */
export type CommandArgs = readonly string[];
/**
 * A command's arguments, or a function that builds them immediately before dispatch. The function's result is not
 * checked against the size limits.
 */
export type Command = CommandArgs | (() => CommandArgs);

export class RequestContext implements CommandSource, ReplySource, BudgetListener {
  readonly services: Services;
  readonly limits: Limits;
  readonly session: Session;
  readonly client: HttpClient;
  readonly replies = new ReplyReader(this);
  /** An optional callback that returns true if the blocked read must end because its stream was deleted. */
  isWaitObsolete: (() => boolean) | undefined = undefined;
  private readonly runner: CommandRunner;
  private commands: Command[] = [];
  private commandIndex = 0;
  private onReply: (() => void) | undefined = undefined;
  private resolveWait: (() => void) | undefined = undefined;
  private sliceCostMs = 0;
  private successor: RequestContext | undefined = undefined;
  private awaitsPredecessor = false;
  private hasRunAll = false;
  private output: ByteBuffer | undefined = undefined;
  private awaitsDisk = false;
  private hasReplied = false;
  private retainedBytes = 0;
  private queuedOutputBytes = 0;

  constructor(client: HttpClient) {
    this.client = client;
    this.services = client.context.services;
    this.limits = this.services.limits;
    this.runner = new CommandRunner(client, this);
    this.session = this.runner.session;
  }

  get hasUnreadInput(): boolean {
    return this.commands.length > 0 || this.session.deferredCommand !== undefined;
  }

  get acceptsCommands(): boolean {
    return !this.runner.isClosed && !this.awaitsPredecessor && this.hasUnreadInput;
  }

  /** A pooled buffer for an unstreamed response. `end` releases the buffer, so a reference is invalid after `await`. */
  get response(): ByteBuffer {
    this.requireOpen();
    this.output ??= bufferPool.acquire();
    return this.output;
  }

  /** Queues `command`. If no other command is queued, `onReply` runs before any other command changes the store. */
  send(command: Command, onReply?: () => void): void {
    const { argumentsPerCommand, entryBytes } = this.limits;
    if (command.length > argumentsPerCommand)
      throw new HttpError(413, `a command may have at most ${argumentsPerCommand} arguments`);
    if (typeof command !== 'function' && command.some(({ length }) => length > entryBytes))
      throw new HttpError(413, `a value is larger than the ${entryBytes} bytes of proto-max-bulk-len`);
    this.commands.push(command);
    this.onReply = onReply;
  }

  /** Runs a `command` whose reply has no entries. An error reply is thrown as an `HttpError`. */
  call(command: Command, onReply?: () => void): Promise<ReplyValue> {
    this.send(command, onReply);
    return this.replies.readValue();
  }

  /** Like `call`, but lets the next pipelined request run before `command` commits. */
  callLastCommand(command: Command): Promise<ReplyValue> {
    return this.call(command, () => this.unblockSuccessor());
  }

  /** Delays the pipelined request `successor`, which could otherwise run while this request's body is being read. */
  setSuccessor(successor: RequestContext): void {
    if (this.hasRunAll) return;
    this.successor = successor;
    successor.awaitsPredecessor = true;
  }

  /** Counts `byteCount` against the client's buffer limits until the request ends. */
  retainBytes(byteCount: number): void {
    this.retainedBytes += byteCount;
    this.reportBufferedBytes();
  }

  /** `byteCount` is the total output queued in the response stream and the socket. */
  setQueuedOutputBytes(byteCount: number): void {
    this.queuedOutputBytes = byteCount;
    this.reportBufferedBytes();
  }

  reportBufferedBytes(): void {
    const outputBytes = this.queuedOutputBytes + (this.output?.capacity ?? 0);
    this.runner.reportBufferedBytes(this.retainedBytes + outputBytes + this.replies.bufferedBytes);
  }

  readRequest(): Request {
    const request = new Request(commandBytes);
    const command = this.commands[this.commandIndex++];
    request.setArgs(typeof command === 'function' ? command() : command, commandBytes);
    if (this.commandIndex === this.commands.length) {
      this.commands = [];
      this.commandIndex = 0;
    }
    return request;
  }

  async peekReplies(offset: number, target: ReplyReader): Promise<number> {
    await this.acquireTimeSlice(CHUNK_MS + CHUNK_BYTES * BYTE_MS);
    const buffer = target.reserveCapacity(CHUNK_BYTES / 2);
    const previousLength = buffer.length;
    const pendingRead = new PendingRead();
    this.runner.replyBuffer.peekChunk(offset, buffer, pendingRead);
    this.reportBufferedBytes();
    if (pendingRead.pendingRangeCount > 0) await this.waitForDiskRead(pendingRead);
    this.requireOpen();
    return buffer.length - previousLength;
  }

  async readReplies(): Promise<void> {
    const { runner } = this;
    const { replyBuffer } = runner;
    while (!replyBuffer.isReady) {
      this.requireOpen();
      const commandCount = this.commands.length - this.commandIndex;
      const isBudgeted = runner.canRun && (commandCount > 1 || this.hasReplied);
      if (isBudgeted) await this.acquireTimeSlice(Math.min(TIME_SLICE_MS, commandCount * COMMAND_MS));
      const elapsedMs = runner.canRun ? this.runCommands() : 0;
      if (isBudgeted) this.client.context.loopBudget.consumeTime(elapsedMs);
      if (!replyBuffer.isReady && !runner.canRun) await this.waitForProgress();
    }
    // An incomplete value is parsed again after each chunk, so the chunk size doubles to keep the total cost linear.
    const byteCount = Math.max(this.replies.buffer.length, Math.min(CHUNK_BYTES, replyBuffer.unsentBytes));
    if (this.hasReplied || byteCount > SMALL_REPLY_BYTES) await this.acquireTimeSlice(CHUNK_MS + byteCount * BYTE_MS);
    this.hasReplied = true;
    const buffer = this.replies.reserveCapacity(byteCount);
    const pendingRead = new PendingRead();
    replyBuffer.fillChunk(buffer, pendingRead);
    if (pendingRead.pendingRangeCount > 0) await this.waitForDiskRead(pendingRead, buffer);
    this.reportBufferedBytes();
    this.requireOpen();
  }

  /** Waits until the loop budget is available, and consumes `costMs`. */
  async acquireTimeSlice(costMs: number): Promise<void> {
    const { loopBudget } = this.client.context;
    this.sliceCostMs = costMs;
    if (loopBudget.isExhausted) loopBudget.enqueueListener(this);
    else this.onBudget();
    while (this.sliceCostMs > 0 && !this.runner.isClosed) await this.waitForWakeup();
    this.requireOpen();
  }

  /** Ends a blocked read with its timeout reply. */
  stopWaiting(): void {
    if (this.session.waiter) this.services.blockedReads.expireWait(this.session);
  }

  end(): void {
    if (this.runner.isClosed) return;
    this.runner.close();
    if (!this.awaitsDisk) this.replies.release();
    if (this.output) bufferPool.release(this.output);
    this.unblockSuccessor();
    this.resolveWait?.();
  }

  onCommit(): void {
    this.resolveWait?.();
  }

  onUnblocked(): void {
    if (!this.session.deferredCommand) this.onReply?.();
    this.resolveWait?.();
  }

  onPush(): void {
    this.onUnblocked();
  }

  onBudget(): void {
    this.client.context.loopBudget.consumeTime(this.sliceCostMs);
    this.sliceCostMs = 0;
    this.resolveWait?.();
  }

  /** No action is needed, because the session ends with its request. */
  closeAfterReplies(): void {}

  close(): void {
    this.client.close();
  }

  getConnectionInfo(): ConnectionInfo {
    const { replyBuffer, bufferedBytes } = this.runner;
    const { socket } = this.client;
    return {
      ...this.client.getAddresses(),
      activeAtMs: this.session.connectedAtMs,
      receivedBytes: socket.bytesRead,
      sentBytes: socket.bytesWritten,
      unreadBytes: 0,
      freeInputBytes: 0,
      unsentBytes: replyBuffer.unsentTextBytes,
      replyBytes: replyBuffer.bufferedBytes,
      bufferedBytes,
    };
  }

  private requireOpen(): void {
    if (this.runner.isClosed) throw new HttpError(503, 'the connection has closed');
  }

  private unblockSuccessor(): void {
    const { successor } = this;
    this.hasRunAll = true;
    this.successor = undefined;
    if (!successor) return;
    successor.awaitsPredecessor = false;
    successor.resolveWait?.();
  }

  /** Runs the queued commands for one time slice. Returns the elapsed time in ms. */
  private runCommands(): number {
    const { timer } = this.services;
    const startedMs = timer.start();
    this.session.store.readClock();
    try {
      this.runner.runSlice(startedMs);
    } catch (error) {
      // The failed command may be partly applied, so the daemon must crash. The error is rethrown outside Fastify,
      // which would respond with 500 and continue.
      process.nextTick(() => {
        throw error;
      });
      throw error;
    }
    timer.pause();
    commandBytes.clear(MIB);
    if (!this.session.isBlocked) this.onReply?.();
    if (this.client.isStopping) this.stopWaiting();
    this.reportBufferedBytes();
    return timer.lastTimestampMs - startedMs;
  }

  private waitForProgress(): Promise<void> {
    this.requireOpen();
    const awaitsCommit = this.runner.subscribeToCommit(this.hasUnreadInput);
    assert(awaitsCommit || this.session.isBlocked || this.awaitsPredecessor, 'reply read with no command queued');
    return this.waitForWakeup();
  }

  private waitForWakeup(): Promise<void> {
    return new Promise((resolve) => {
      this.resolveWait = resolve;
    });
  }

  private async waitForDiskRead(pendingRead: PendingRead, chunk?: ByteBuffer): Promise<void> {
    this.awaitsDisk = true;
    const failure = await this.runner.replyBuffer.waitForDiskRead(pendingRead, chunk);
    this.awaitsDisk = false;
    if (failure !== undefined) throw new HttpError(500, `ERR ${failure}`);
  }
}
