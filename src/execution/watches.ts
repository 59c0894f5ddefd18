import { NameMap } from '../base/name-map.ts';
import { getEffectKey } from '../keyspace/effects.ts';
import type { Key } from '../keyspace/key.ts';
import type { Keyspace } from '../keyspace/keyspace.ts';
import type { Effect } from '../types/effects.ts';
import { isKeyChange } from '../types/effects.ts';
import type { Session } from './session.ts';

/** The estimated memory that a session uses for each watched key. */
const WATCHED_KEY_BYTES = 300;

export class Watch {
  readonly keys: Array<[database: number, name: string]> = [];
  bufferedBytes = 0;
  hasChanged = false;
}

export class Watches {
  /** The number of sessions that watch at least one key. */
  count = 0;
  private readonly byName: NameMap<Set<Watch>>[];

  constructor(databases: number) {
    this.byName = Array.from({ length: databases }, () => new NameMap());
  }

  add(watcher: Session, name: string): void {
    if (!watcher.watch) this.count++;
    watcher.watch ??= new Watch();
    const { watch, database } = watcher;
    const watches = this.byName[database].get(name) ?? new Set();
    if (watches.has(watch)) return;
    this.byName[database].set(name, watches.add(watch));
    watch.keys.push([database, name]);
    watch.bufferedBytes += WATCHED_KEY_BYTES + name.length;
  }

  unwatchAll(watcher: Session): void {
    const { watch } = watcher;
    if (!watch) return;
    for (const [database, name] of watch.keys) {
      const watches = this.byName[database].get(name);
      if (watches?.delete(watch) && watches.size === 0) this.byName[database].delete(name);
    }
    watcher.watch = undefined;
    this.count--;
  }

  /** Marks the watches on the keys that `effect` changes. Must be called before `effect` is applied. */
  onEffect(effect: Effect, { databases }: Keyspace): void {
    if (this.count === 0) return;
    if (effect.kind === 'flush') {
      const { database } = effect;
      for (const [name] of this.byName[database])
        if (databases[database].get(name)) this.markKeyChanged(database, name);
    } else if (effect.kind === 'createKey') {
      this.markKeyChanged(effect.database, effect.name);
    } else if (isKeyChange(effect)) {
      const { database, name } = getEffectKey(effect) as Key;
      this.markKeyChanged(database, name);
      if (effect.kind === 'renameKey') this.markKeyChanged(database, effect.name);
    }
  }

  private markKeyChanged(database: number, name: string): void {
    for (const watch of this.byName[database].get(name) ?? []) watch.hasChanged = true;
  }
}
