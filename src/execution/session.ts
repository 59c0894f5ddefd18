import type { Clock } from '../base/clock.ts';
import { ClientError } from '../base/errors.ts';
import type { Limits } from '../base/limits.ts';
import type { Broker } from '../broker/broker.ts';
import type { Log } from '../log/log.ts';
import type { ArchiveReplication } from '../replication/archive-replication.ts';
import type { Capacity } from '../storage/capacity.ts';
import type { Storage } from '../storage/storage.ts';
import type { Store } from '../types/store.ts';
import type { User } from './access/user.ts';
import type { Users } from './access/users.ts';
import type { AdmissionQueue } from './admission/admission-queue.ts';
import type { BlockedReads, Waiter } from './blocked-reads.ts';
import type { Command } from './command.ts';
import type { CommandTable, TableEntry } from './command-table.ts';
import type { CommandTimer } from './command-timer.ts';
import type { BlockingRead, CommandContext } from './context.ts';
import type { DeferredPushes } from './deferred-pushes.ts';
import type { LiveSettings } from './live-settings.ts';
import type { Subscribers, Subscriptions } from './pubsub/subscribers.ts';
import type { Reply } from './reply.ts';
import type { Request } from './request.ts';
import type { Sessions } from './sessions.ts';
import type { SlowLog } from './slow-log.ts';
import type { Statistics } from './statistics.ts';
import type { Transaction } from './transaction-queue.ts';
import type { Watch, Watches } from './watches.ts';

export interface Services {
  readonly storage: Storage;
  readonly broker: Broker;
  readonly archive: ArchiveReplication | undefined;
  readonly table: CommandTable<Session>;
  readonly users: Users;
  readonly sessions: Sessions;
  readonly subscribers: Subscribers;
  readonly deferredPushes: DeferredPushes;
  readonly timer: CommandTimer;
  readonly slowLog: SlowLog;
  readonly blockedReads: BlockedReads;
  readonly watches: Watches;
  readonly admissionQueue: AdmissionQueue;
  readonly statistics: Statistics;
  readonly limits: Limits;
  readonly clock: Clock;
  readonly version: string;
  readonly settings: LiveSettings;
  /** Starts a graceful shutdown, like SIGTERM. */
  shutDown(): void;
}

/** A command whose handler needs connection or server state that `CommandContext` does not provide. */
export type SessionCommand = Command<Session>;

/** The connection fields of CLIENT LIST. */
export interface ConnectionInfo {
  readonly address: string;
  readonly localAddress: string;
  /** The monotonic time of the last activity. */
  readonly activeAtMs: number;
  readonly receivedBytes: number;
  readonly sentBytes: number;
  readonly unreadBytes: number;
  readonly freeInputBytes: number;
  readonly unsentBytes: number;
  /** The memory allocated for unsent replies. `bufferedBytes` covers the whole connection. */
  readonly replyBytes: number;
  readonly bufferedBytes: number;
}

export interface Transport {
  /** Called when the session can run its next command. */
  onUnblocked(): void;
  /** Called after output is written outside the session's own commands. */
  onPush(): void;
  /** Called when a key of a blocked XREAD changes. Returning true ends the read as a timeout. */
  readonly isWaitObsolete?: (() => boolean) | undefined;
  closeAfterReplies(): void;
  close(): void;
  getConnectionInfo(): ConnectionInfo;
}

export class Session implements CommandContext {
  readonly id: number;
  readonly services: Services;
  readonly store: Store;
  readonly reply: Reply;
  readonly transport: Transport;
  /** The monotonic time at which the client connected. */
  readonly connectedAtMs: number;
  /** The index of this session in `Sessions.open`. */
  index = 0;
  user: User;
  isAuthenticated = false;
  database = 0;
  /** The database of the next queued command, after any queued SELECT. Only `findAccessError` sets this field. */
  queuedDatabase: number | undefined = undefined;
  name = '';
  libraryName = '';
  libraryVersion = '';
  lastCommand: TableEntry | undefined = undefined;
  subscriptions: Subscriptions | undefined = undefined;
  transaction: Transaction<Session> | undefined = undefined;
  watch: Watch | undefined = undefined;
  /** Whether the current command may block the client. False during EXEC. */
  canBlock = true;
  waiter: Waiter | undefined = undefined;
  /** True while waiting for `replyAfter` or for disk space. */
  isSuspended = false;
  /** The command that is waiting for disk space. It runs before any later command of this session. */
  deferredCommand: { readonly request: Request; readonly sinceMs: number } | undefined = undefined;
  private wasEverAuthenticated = false;

  constructor(services: Services, reply: Reply, transport: Transport) {
    this.id = ++services.statistics.lastClientId;
    this.services = services;
    this.store = services.storage.store;
    this.reply = reply;
    this.transport = transport;
    this.user = services.users.default;
    this.setUser(this.user, services.users.isDefaultPasswordless);
    this.connectedAtMs = services.clock.elapsedMs();
    services.sessions.add(this);
  }

  get limits(): Limits {
    return this.services.limits;
  }

  get broker(): Broker {
    return this.services.broker;
  }

  get capacity(): Capacity {
    return this.services.storage.capacity;
  }

  get log(): Log {
    return this.services.storage.log;
  }

  get clock(): Clock {
    return this.services.clock;
  }

  get isOpen(): boolean {
    return this.services.sessions.has(this);
  }

  get mustAuthenticate(): boolean {
    return !this.isAuthenticated && !this.services.users.isDefaultPasswordless;
  }

  /** True until the first successful authentication. Buffers are limited to `limits.unauthenticatedBytes` meanwhile. */
  get isUnauthenticated(): boolean {
    return !this.wasEverAuthenticated && this.mustAuthenticate;
  }

  get isBlocked(): boolean {
    return this.waiter !== undefined || this.isSuspended;
  }

  get isInSubscribedMode(): boolean {
    return this.subscriptions !== undefined && this.reply.protocol === 2;
  }

  get bufferedBytes(): number {
    const { transaction, watch, waiter, deferredCommand, subscriptions } = this;
    const transactionBytes = (transaction?.bufferedBytes ?? 0) + (watch?.bufferedBytes ?? 0);
    const waitingBytes = (waiter?.bufferedBytes ?? 0) + (deferredCommand?.request.source.length ?? 0);
    return transactionBytes + waitingBytes + (subscriptions?.bufferedBytes ?? 0);
  }

  setUser(user: User, isAuthenticated: boolean): void {
    this.user = user;
    this.isAuthenticated = isAuthenticated;
    this.wasEverAuthenticated ||= isAuthenticated;
  }

  cancelWaitAndSubscriptions(): void {
    this.services.blockedReads.cancelWait(this);
    this.services.subscribers.removeAll(this);
  }

  close(): void {
    this.cancelWaitAndSubscriptions();
    this.endTransaction();
    this.services.sessions.remove(this);
  }

  endTransaction(): void {
    this.transaction?.releaseBlock();
    this.transaction = undefined;
    this.services.watches.unwatchAll(this);
  }

  canRunCommand(args: readonly string[]): boolean {
    return this.user.canRunCommand(this.database, args);
  }

  blockOnRead(read: BlockingRead, timeoutMs: number): void {
    this.services.blockedReads.blockSession(this, read, timeoutMs);
  }

  replyAfter<Result>(task: Promise<Result>, writeResult: (result: Result) => void): void {
    this.isSuspended = true;
    const finishReply = (): void => {
      this.reply.end(this.log.writer.lastBatch);
      this.resume();
    };
    void task.then(
      (result) => {
        writeResult(result);
        finishReply();
      },
      (error) => {
        this.replyWithError(error);
        finishReply();
      },
    );
  }

  /** Replies with `error` if it is a ClientError. Any other error is rethrown, and stops the daemon. */
  replyWithError(error: unknown): void {
    if (!(error instanceof ClientError)) throw error;
    this.services.statistics.countError(error.message);
    this.reply.writeError(error.message);
  }

  resume(): void {
    this.isSuspended = false;
    this.transport.onUnblocked();
  }
}
