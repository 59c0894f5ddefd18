// Connects the keyspace to the log. Commands run synchronously against memory: they look up keys and commit effects
// here. Both operations record the log batch that the result depends on, and the reply waits for that batch.
import type { Cancel, Clock } from '../base/clock.ts';
import type { LogWriter } from '../log/log-writer.ts';
import type { Database } from './database.ts';
import { type AnyEffect, getEffectKey, type KeyEffect } from './effects.ts';
import type { Key } from './key.ts';
import type { Keyspace } from './keyspace.ts';

interface StoreListener<E> {
  /** Called before `effect` is logged or applied. */
  onEffect(effect: E): void;
  /** Called between commands, after effects that may unblock clients. */
  serveBlockedClients?(): void;
  /** Called after `readOnlyReason` is set or cleared. */
  onRoleChange?(): void;
}

/** A snapshot in progress. */
export interface KeyCapture {
  /** Called before each change to `key`. */
  preserveKey(key: Key): void;
}

/** `E` is the union of the key types' effects, which a subclass encodes and applies. */
export abstract class KeyStore<E extends AnyEffect> {
  readonly keyspace: Keyspace;
  /** False while the disk has no space even for an expiry effect. */
  readonly hasSpaceForEffect: () => boolean;
  /** The wall-clock time for commands. Constant while a command runs. */
  nowMs: number;
  /** The last batch that the current command's result depends on. */
  dependsOnBatch = 0;
  expiredKeys = 0;
  capture: KeyCapture | undefined = undefined;
  /** Set while another daemon is the writer. Write commands are rejected, and background jobs are suspended. */
  readOnlyReason: string | undefined = undefined;
  protected readonly writer: LogWriter;
  private readonly clock: Clock;
  private listeners: ReadonlyArray<StoreListener<E | KeyEffect>> = [];

  constructor(keyspace: Keyspace, writer: LogWriter, clock: Clock, hasSpaceForEffect = () => true) {
    this.keyspace = keyspace;
    this.writer = writer;
    this.clock = clock;
    this.hasSpaceForEffect = hasSpaceForEffect;
    this.nowMs = clock.nowMs();
  }

  /** Monotonic time, which wall-clock steps do not affect. */
  get elapsedMs(): number {
    return this.clock.elapsedMs();
  }

  readClock(): void {
    this.nowMs = this.clock.nowMs();
  }

  /** Listeners are called newest first. Returns a function that unsubscribes `listener`. */
  subscribe(listener: StoreListener<E | KeyEffect>): Cancel {
    this.listeners = [listener, ...this.listeners];
    return () => {
      this.listeners = this.listeners.filter((other) => other !== listener);
    };
  }

  notifyEffect(effect: E | KeyEffect): void {
    for (const listener of this.listeners) listener.onEffect(effect);
  }

  serveBlockedClients(): void {
    for (const listener of this.listeners) listener.serveBlockedClients?.();
  }

  /** Must not be called while a command runs. */
  setReadOnly(reason: string | undefined): void {
    this.readOnlyReason = reason;
    for (const listener of this.listeners) listener.onRoleChange?.();
  }

  /** Replaces the keyspace with `newer`. Listeners receive a `flush` before and after each database is replaced. */
  replaceKeyspace(newer: Keyspace): void {
    const { keyspace } = this;
    newer.databases.forEach((contents, database) => {
      this.notifyEffect({ kind: 'flush', database });
      keyspace.databases[database] = contents;
      this.notifyEffect({ kind: 'flush', database });
    });
    keyspace.nextKeyNumber = newer.nextKeyNumber;
    keyspace.compactedEndPage = newer.compactedEndPage;
  }

  find(database: number, name: string): Key | undefined {
    const keys = this.keyspace.databases[database];
    const key = keys.get(name);
    if (key && !this.expireIfDue(key)) {
      this.addBatchDependency(key.lastBatch);
      return key;
    }
    this.addBatchDependency(keys.lastRemovalBatch);
    return undefined;
  }

  /** Returns `database`, and makes the current reply depend on every batch appended so far. */
  getDatabase(database: number): Database {
    this.addBatchDependency(this.writer.lastBatch);
    return this.keyspace.databases[database];
  }

  /**
   * Returns whether `key` has expired, and logs its removal so that a backward clock step cannot restore it.
   * On a standby or a full disk, the key stays in memory, and `find` hides it.
   */
  expireIfDue(key: Key): boolean {
    if (key.expiresAtMs === undefined || this.nowMs <= key.expiresAtMs) return false;
    if (!this.readOnlyReason && this.hasSpaceForEffect()) this.removeExpiredKey(key);
    return true;
  }

  /** `name` must be unused: `find` must have returned undefined for it. */
  createKey<K extends Key = Key>(type: K['type'], database: number, name: string): K {
    this.removeHiddenKey(database, name);
    this.commit({ kind: 'createKey', type, database, number: this.keyspace.nextKeyNumber, name });
    const key = this.keyspace.databases[database].get(name) as K;
    key.lastBatch = this.writer.openBatch;
    return key;
  }

  /** `name` must be unused: `find` must have returned undefined for it. */
  renameKey(key: Key, name: string): void {
    this.removeHiddenKey(key.database, name);
    this.commitDependentEffects({ kind: 'renameKey', key, name, number: 0 });
    this.commit({ kind: 'renameKey', key, name, number: this.keyspace.nextKeyNumber });
  }

  /** Logs and applies `effect`. The caller must have validated it, because there is no rollback. */
  commit(effect: E | KeyEffect): void {
    const { writer } = this;
    const batch = writer.openBatch;
    this.notifyEffect(effect);
    const key = getEffectKey(effect);
    if (key) this.capture?.preserveKey(key);
    this.writeAndApply(effect);
    writer.requestCommit();
    this.dependsOnBatch = batch;
    if (key) key.lastBatch = batch;
    const keyEffect = effect as KeyEffect;
    const { kind } = keyEffect;
    if (kind === 'flush') this.keyspace.databases[keyEffect.database].lastRemovalBatch = batch;
    else if (kind === 'removeKey' || kind === 'renameKey')
      this.keyspace.databases[keyEffect.key.database].lastRemovalBatch = batch;
  }

  protected abstract writeAndApply(effect: E | KeyEffect): void;

  /** Commits the effects on internal keys that must precede `effect`. */
  protected abstract commitDependentEffects(effect: E | KeyEffect): void;

  /** Removes the expired key `name` if `expireIfDue` left it in memory, as on a standby or a full disk. */
  private removeHiddenKey(database: number, name: string): void {
    const key = this.keyspace.databases[database].get(name);
    if (key) this.removeExpiredKey(key);
  }

  private removeExpiredKey(key: Key): void {
    this.commit({ kind: 'removeKey', key });
    this.expiredKeys++;
  }

  private addBatchDependency(batch: number): void {
    if (batch > this.dependsOnBatch) this.dependsOnBatch = batch;
  }
}
