import { ClientError } from '../../base/errors.ts';
import { NameMap } from '../../base/name-map.ts';
import type { Key } from '../../keyspace/key.ts';
import { STORED_RECORD_BYTES } from '../../keyspace/usage-stats.ts';
import { WriteCost } from '../../storage/headroom.ts';
import { ANY_KEY_TYPES } from '../../types/effects.ts';
import type { CommandContext } from '../context.ts';
import { peekKey } from '../lookup.ts';
import type { Request } from '../request.ts';
import type { CostModel } from './cost-model.ts';
import { EFFECT_BYTES } from './effect-sizes.ts';
import { KeyBounds } from './key-bounds.ts';

/** Further removals are modeled as one flush instead of per key, because one DEL can name a million keys. */
const MAX_TRACKED_REMOVALS = 10_000;

interface EstimateOptions {
  /** If false, a self-limiting command is estimated at its minimum cost. */
  readonly isTransaction: boolean;
  /** If true, computes tighter bounds, which is as slow as running the commands. Used only before a rejection. */
  readonly isPrecise: boolean;
}

/** The cumulative cost of a sequence of commands. Estimation does not modify the store. */
export class CostEstimate extends WriteCost {
  readonly context: CommandContext;
  readonly isTransaction: boolean;
  readonly isPrecise: boolean;
  /**
   * The log bytes that the broker needs to delete the pending rows of removed entries. The broker checks capacity per
   * row, so these bytes are charged only if a later command in the transaction calls `addDeferredWork`.
   */
  deferredLogBytes = 0;
  private readonly keysByDatabase: Array<NameMap<KeyBounds> | undefined> = [];
  private flushCount = 0;
  private removalCount = 0;

  constructor(context: CommandContext, { isTransaction, isPrecise }: EstimateOptions) {
    super();
    this.context = context;
    this.isTransaction = isTransaction;
    this.isPrecise = isPrecise;
  }

  addCommand({ costModel }: { readonly costModel: CostModel | undefined }, request: Request): void {
    try {
      costModel?.estimateCost(this, request);
    } catch (error) {
      // A malformed request has no cost, because its handler throws the same error before any effect.
      if (!(error instanceof ClientError)) throw error;
    }
  }

  isWritten(name: string): boolean {
    return this.flushCount > 0 || this.keysByDatabase[this.context.database]?.get(name) !== undefined;
  }

  getKey(name: string): KeyBounds {
    const { database, store } = this.context;
    this.keysByDatabase[database] ??= new NameMap();
    let bounds = this.keysByDatabase[database].get(name);
    if (!bounds) {
      bounds = new KeyBounds(peekKey(this.context, name));
      this.keysByDatabase[database].set(name, bounds);
      if (store.nowMs > (bounds.key?.expiresAtMs ?? store.nowMs)) this.addKeyRemoval(bounds);
    }
    if (bounds.flushCount < this.flushCount) bounds.markRemoved();
    bounds.flushCount = this.flushCount;
    return bounds;
  }

  /** Charges `deferredLogBytes`, for a command that calls `Broker.runPostCommandHooks`. */
  addDeferredWork(): void {
    this.logBytes += this.deferredLogBytes;
    this.deferredLogBytes = 0;
  }

  markFlushed(): void {
    this.flushCount++;
  }

  addRecord(memoryBytes: number, textBytes: number): void {
    this.memoryBytes += memoryBytes + textBytes;
    this.snapshotBytes += STORED_RECORD_BYTES + 2 * textBytes;
  }

  addKeyCreation(bounds: KeyBounds, type: Key['type'], nameBytes: number): boolean {
    if (bounds.chargedType === type) return false;
    bounds.chargedType = type;
    this.logBytes += EFFECT_BYTES.text + nameBytes;
    this.addRecord(ANY_KEY_TYPES[type].keyBytes, nameBytes);
    return true;
  }

  addRemovalByName(name: string): void {
    if (this.removalCount++ < MAX_TRACKED_REMOVALS || this.keysByDatabase[this.context.database]?.get(name)) {
      this.addKeyRemoval(this.getKey(name));
    } else {
      this.addKeyRemoval(new KeyBounds(peekKey(this.context, name)));
      this.markFlushed();
    }
  }

  /** Charges the removal of a key and of its internal keys for the schedule, the add times and the groups. */
  addKeyRemoval(bounds: KeyBounds): void {
    if (!bounds.chargedType && bounds.isUnchanged) return;
    this.logBytes += (3 + bounds.groupCount) * EFFECT_BYTES.removeKey;
    bounds.markRemoved();
  }
}
