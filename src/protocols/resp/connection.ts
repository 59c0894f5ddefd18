// One RESP connection. Each time slice runs the buffered commands, then sends the committed replies.
//
// Socket reads pause while commands wait for the server. Reads continue while replies wait for the client, because some
// clients write a whole pipeline before reading. Reads also continue during a blocking command, to detect a disconnect.
//
//   state      runs commands   sends   ends on
//   open       yes             yes     QUIT, a protocol error, the end of the input, or shutdown
//   closing    no              yes     the last reply reaching the kernel
//   finished   no              no      the client's close, or the linger timeout
import type { Socket } from 'node:net';
import type { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Cancel } from '../../base/clock.ts';
import { KIB } from '../../base/limits.ts';
import { dispatchCommand } from '../../execution/dispatch.ts';
import type { Request } from '../../execution/request.ts';
import type { ConnectionInfo, Session } from '../../execution/session.ts';
import { Client } from '../../transport/client.ts';
import { CommandRunner, type CommandSource } from '../../transport/command-runner.ts';
import type { BudgetListener } from '../../transport/loop-budget.ts';
import type { DirectWrite } from '../../transport/node-internals.ts';
import type { ReplyBuffer } from '../../transport/reply-buffer.ts';
import type { Runnable } from '../../transport/run-queue.ts';
import { Sender } from '../../transport/sender.ts';
import type { TransportContext } from '../../transport/transport-context.ts';
import { InputBuffer } from './input-buffer.ts';
import { HttpRequestError, ProtocolError } from './parser.ts';

/** Input up to this size is batched in the run queue, and does not consume the loop budget. */
const SMALL_INPUT_BYTES = 512;
/** Pausing and resuming a socket cost system calls, so reads continue until the unread input reaches this size. */
const PAUSING_INPUT_BYTES = 64 * KIB;
/**
 * Input to a closed socket causes a TCP reset, which discards the replies in the kernel's send buffer. So closing waits
 * until no input arrives for `SHORT_LINGER_MS`, or `LONG_LINGER_MS` if more than `SMALL_OUTPUT_BYTES` were sent.
 */
const SHORT_LINGER_MS = 100;
const LONG_LINGER_MS = 2000;
const SMALL_OUTPUT_BYTES = 32 * KIB;

export class Connection extends Client implements CommandSource, BudgetListener, Runnable {
  private readonly inputBuffer: InputBuffer;
  private readonly runner: CommandRunner;
  private readonly replyBuffer: ReplyBuffer;
  private readonly session: Session;
  private readonly sender: Sender;
  private state: 'open' | 'closing' | 'finished' = 'open';
  private activeAtMs: number;
  private receivedBytes = 0;
  private hasInputEnded = false;
  private isDisconnected = false;
  private isReading = true;
  private isSliceScheduled = false;
  private awaitsBudget = false;
  private hadRecentInput = false;
  private cancelLinger: Cancel | undefined = undefined;

  constructor(socket: Socket, context: TransportContext, writeDirectly?: DirectWrite) {
    super(socket, context);
    this.inputBuffer = new InputBuffer(context.services.limits);
    this.runner = new CommandRunner(this, this);
    this.replyBuffer = this.runner.replyBuffer;
    this.session = this.runner.session;
    this.sender = new Sender(this, this.replyBuffer, writeDirectly);
    this.activeAtMs = this.session.connectedAtMs;
    socket.on('end', () => {
      this.hasInputEnded = true;
      this.runTimeSlice();
    });
    socket.on('error', () => this.onDisconnect());
    socket.on('close', () => this.onDisconnect());
  }

  get acceptsCommands(): boolean {
    return this.state === 'open';
  }

  get hasUnreadInput(): boolean {
    return this.inputBuffer.unreadBytes > 0;
  }

  protected get sessionId(): number {
    return this.session.id;
  }

  readRequest(): Request | undefined {
    return this.inputBuffer.next(false);
  }

  /** `chunk` is valid only during the call. */
  receiveChunk(chunk: ByteBuffer): void {
    const { services, runQueue } = this.context;
    this.hadRecentInput = true;
    this.receivedBytes += chunk.length;
    services.statistics.receivedBytes += chunk.length;
    if (this.state !== 'open') return;
    this.inputBuffer.receiveChunk(chunk);
    const isSmall = this.inputBuffer.unreadBytes <= SMALL_INPUT_BYTES && !this.session.isUnauthenticated;
    if (isSmall && runQueue.shouldBatch(this.session.id)) {
      this.inputBuffer.retainUnreadBytes();
      this.scheduleSlice();
      return;
    }
    this.runTimeSlice();
    if (isSmall) services.storage.log.writer.commitIfRequested();
    // After a read that fills the buffer, Node immediately reads the same socket again. Pausing the socket prevents it
    // from starving other sockets.
    if (this.state === 'open' && chunk.length === chunk.capacity) {
      this.setReading(false);
      this.scheduleSlice();
    }
  }

  onCommit(): void {
    this.runTimeSlice();
  }

  onChunkProgress(): void {
    this.runTimeSlice();
  }

  onBudget(): void {
    this.awaitsBudget = false;
    this.runTimeSlice();
  }

  /**
   * Schedules a time slice after the reply's commit or through the run queue. The slice cannot run immediately, because
   * another client's command may be running.
   */
  onUnblocked(): void {
    if (!this.runner.subscribeToCommit(false)) this.scheduleSlice();
  }

  onPush(): void {
    this.reportBufferedBytes();
    this.onUnblocked();
  }

  /** Commands that were completely received before the disconnect still run. */
  onDisconnect(): void {
    this.isDisconnected = true;
    this.replyBuffer.discardReplies();
    if (!this.inputBuffer.hasUnparsedInput || !this.runner.canRun) this.close();
    else if (!this.awaitsBudget) this.scheduleSlice();
  }

  getConnectionInfo(): ConnectionInfo {
    const { inputBuffer, replyBuffer, activeAtMs, receivedBytes, bufferedBytes } = this;
    return {
      ...this.getAddresses(),
      activeAtMs,
      receivedBytes,
      sentBytes: this.sender.sentBytes,
      unreadBytes: inputBuffer.unreadBytes,
      freeInputBytes: inputBuffer.freeBytes,
      unsentBytes: replyBuffer.unsentTextBytes,
      replyBytes: replyBuffer.bufferedBytes,
      bufferedBytes,
    };
  }

  closeAfterReplies(): void {
    if (this.state !== 'open') return;
    this.state = 'closing';
    this.session.cancelWaitAndSubscriptions();
    this.scheduleSlice();
  }

  /** Enforces `stalledReplyMs` while a socket write blocks unsent entries, and `idleClientSeconds` otherwise. */
  closeIfStalled(): void {
    const { sender, session } = this;
    const { clock, limits } = this.context.services;
    const isWaiting = session.isBlocked || session.subscriptions || this.runner.awaitsCommit;
    if (sender.waitingFor === 'client' && this.replyBuffer.hasEntries) {
      if (clock.elapsedMs() - sender.awaitsClientSinceMs > limits.stalledReplyMs)
        this.closeWithReason(`reply write stalled for more than ${limits.stalledReplyMs} ms`);
    } else if (limits.idleClientSeconds > 0 && !isWaiting && sender.waitingFor !== 'disk') {
      if (clock.elapsedMs() - this.activeAtMs > limits.idleClientSeconds * 1000) this.close();
    }
  }

  runTimeSlice(): void {
    if (this.state === 'finished') return;
    const { timer } = this.context.services;
    this.isSliceScheduled = false;
    this.activeAtMs = timer.start();
    if (this.inputBuffer.hasUnparsedInput) this.runBufferedCommands();
    timer.pause();
    this.reportBufferedBytes();
    if (this.isClosed) return;
    if (this.isDisconnected) {
      this.onDisconnect();
    } else {
      this.sender.sendChunks(this.session.isUnauthenticated);
      this.planNextSlice();
    }
  }

  protected closeSessions(): void {
    this.state = 'finished';
    this.cancelLinger?.();
    this.runner.close();
  }

  private runBufferedCommands(): void {
    const { inputBuffer, session } = this;
    session.store.readClock();
    try {
      if (session.isUnauthenticated) this.runUnauthenticatedCommands();
      if (!session.isUnauthenticated) this.runWithinBudget(this.activeAtMs);
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      this.rejectInput(error);
    }
    if (this.state === 'open') inputBuffer.retainUnreadBytes();
    else inputBuffer.discardInput();
  }

  private runWithinBudget(startedMs: number): void {
    const { loopBudget, services } = this.context;
    if (this.inputBuffer.unreadBytes <= SMALL_INPUT_BYTES) {
      this.runner.runSlice(startedMs);
    } else if (this.awaitsBudget || (loopBudget.isExhausted && this.hasPipelineToRun())) {
      if (!this.awaitsBudget) loopBudget.enqueueListener(this);
      this.awaitsBudget = true;
    } else {
      this.runner.runSlice(startedMs);
      loopBudget.consumeTime(services.clock.elapsedMs() - startedMs);
    }
  }

  /**
   * Returns true if a runnable command is followed by more input. Only such a pipeline waits for the loop budget: a
   * single command of any size does not.
   */
  private hasPipelineToRun(): boolean {
    return this.runner.canRun && !this.session.deferredCommand && this.inputBuffer.hasPipeline();
  }

  /** Before authentication, commands are never deferred, and `unauthenticatedBytes` bounds both input and output. */
  private runUnauthenticatedCommands(): void {
    const { inputBuffer, session, replyBuffer } = this;
    const { unauthenticatedBytes } = this.context.services.limits;
    while (this.state === 'open' && session.isUnauthenticated) {
      const request = inputBuffer.next(true);
      if (!request && inputBuffer.unreadBytes > unauthenticatedBytes)
        throw new ProtocolError('unauthenticated request length');
      if (!request) return;
      if (request.count > 0) dispatchCommand(session, request);
      if (replyBuffer.unsentTextBytes > unauthenticatedBytes) this.closeAfterReplies();
    }
  }

  private rejectInput(error: ProtocolError): void {
    const isHttp = error instanceof HttpRequestError;
    const fields = { client: this.session.id, cause: error.message };
    this.context.logger[isHttp ? 'warn' : 'debug'](fields, 'closed a connection');
    if (!isHttp) {
      this.replyBuffer.writeError(`ERR Protocol error: ${fields.cause}`);
      this.replyBuffer.end(0);
    }
    this.closeAfterReplies();
  }

  private reportBufferedBytes(): void {
    this.runner.reportBufferedBytes(this.inputBuffer.bufferedBytes + this.sender.bufferedBytes);
  }

  private planNextSlice(): void {
    const { inputBuffer, runner, sender, session } = this;
    this.reportBufferedBytes();
    if (this.isClosed) return;
    const isOutOfCommands = session.waiter !== undefined || !inputBuffer.hasUnparsedInput;
    if (this.hasInputEnded && isOutOfCommands) this.closeAfterReplies();
    const hasCommands = this.state === 'open' && !isOutOfCommands;
    const isDrained = !sender.waitingFor && !session.isSuspended;
    if ((hasCommands && runner.canRun && !this.awaitsBudget) || sender.canSend) this.scheduleSlice();
    else if (!runner.subscribeToCommit(hasCommands) && this.state === 'closing' && isDrained) this.startLinger();
    const isClientBehind = sender.waitingFor === 'client' && this.replyBuffer.isAboveHighWaterMark;
    this.setReading(!hasCommands || inputBuffer.unreadBytes < PAUSING_INPUT_BYTES || isClientBehind);
  }

  private setReading(isReading: boolean): void {
    if (isReading === this.isReading) return;
    this.isReading = isReading;
    if (isReading) this.socket.resume();
    else this.socket.pause();
  }

  private scheduleSlice(): void {
    if (!this.isSliceScheduled) this.context.runQueue.add(this);
    this.isSliceScheduled = true;
  }

  private startLinger(): void {
    const { clock, limits } = this.context.services;
    const deadlineMs = clock.elapsedMs() + limits.stopGraceMs;
    const idleMs = this.sender.sentBytes > SMALL_OUTPUT_BYTES ? LONG_LINGER_MS : SHORT_LINGER_MS;
    const waitForIdle = (): void => {
      this.hadRecentInput = false;
      this.cancelLinger = clock.setTimeout(idleMs, () => {
        if (this.hadRecentInput && clock.elapsedMs() < deadlineMs) waitForIdle();
        else this.close();
      });
    };
    this.state = 'finished';
    this.session.close();
    this.setReading(true);
    this.socket.end();
    waitForIdle();
  }
}
