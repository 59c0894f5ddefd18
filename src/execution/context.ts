import type { Clock } from '../base/clock.ts';
import type { Limits } from '../base/limits.ts';
import type { Broker } from '../broker/broker.ts';
import type { Log } from '../log/log.ts';
import type { Capacity } from '../storage/capacity.ts';
import type { Store } from '../types/store.ts';
import type { Reply } from './reply.ts';

/** A read that can wait for changes to its keys. */
export interface BlockingRead {
  readonly keys: readonly string[];
  readonly groupName: string | undefined;
  /** The CLAIM option: the read also claims pending entries that have been idle for this duration. */
  readonly claimIdleMs?: number;
  /** Returns the idle time of the first entry in `key` that the read could claim. */
  getMaxIdleMs?(key: string): number | undefined;
  /** Writes the reply and returns true, or returns false if no entry is available. */
  tryRead(): boolean;
  /** Returns false only if `tryRead` would find no entry in `key`. Must be O(1) in the number of keys. */
  isReady?(key: string): boolean;
  /** Writes the reply of a wait that ends without data. The default is a null array. */
  onTimeout?(): void;
  /** Called with true when the wait starts, and with false when it ends for any reason. */
  onWaiting?(isWaiting: boolean): void;
}

/** The dependencies of a data command. `Session` implements this interface, so no context is allocated per command. */
export interface CommandContext {
  readonly store: Store;
  readonly database: number;
  readonly reply: Reply;
  readonly limits: Limits;
  readonly broker: Broker;
  readonly capacity: Capacity;
  readonly log: Log;
  readonly clock: Clock;
  /** Whether the command may block the client. False during EXEC. */
  readonly canBlock: boolean;
  /** False after the client disconnects. */
  readonly isOpen: boolean;
  /** Blocks the client until `read` succeeds or `timeoutMs` elapses. A `timeoutMs` of 0 disables the timeout. */
  blockOnRead(read: BlockingRead, timeoutMs: number): void;
  /** Suspends the client until `task` settles. The reply is written by `writeResult`, or is the task's ClientError. */
  replyAfter<Result>(task: Promise<Result>, writeResult: (result: Result) => void): void;
  /** Returns whether the ACL allows the command `args` in the current database. */
  canRunCommand(args: readonly string[]): boolean;
}
