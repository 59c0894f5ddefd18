import { hash } from 'node:crypto';

/** V8 hashes a string above this length by its length alone, so keys of equal length would collide in a Map. */
const MAX_HASHED_LENGTH = 16_383;
/**
 * V8 keeps a deleted key in its hash chain until the Map is rehashed, so repeatedly adding and deleting one name, as a
 * client's lock key does, costs O(size). A large Map therefore keeps this many recently deleted names as tombstones.
 */
const MAX_TOMBSTONES = 8;
const MIN_SIZE_FOR_TOMBSTONES = 256;

/** An unordered map whose cost per operation does not degrade for client-supplied names. */
export class NameMap<V> {
  private readonly byName = new Map<string, V | undefined>();
  private tombstones: Set<string> | undefined = undefined;
  private byDigest: Map<string, [name: string, value: V]> | undefined = undefined;

  get size(): number {
    return this.byName.size - (this.tombstones?.size ?? 0) + (this.byDigest?.size ?? 0);
  }

  get(name: string): V | undefined {
    return name.length <= MAX_HASHED_LENGTH ? this.byName.get(name) : this.byDigest?.get(hash('sha256', name))?.[1];
  }

  set(name: string, value: V): this {
    this.tombstones?.delete(name);
    if (name.length <= MAX_HASHED_LENGTH) this.byName.set(name, value);
    else this.byDigest = (this.byDigest ?? new Map()).set(hash('sha256', name), [name, value]);
    return this;
  }

  delete(name: string): void {
    if (name.length > MAX_HASHED_LENGTH) this.byDigest?.delete(hash('sha256', name));
    else if (this.byName.get(name) !== undefined) this.markDeleted(name);
  }

  *[Symbol.iterator](): Generator<[name: string, value: V]> {
    for (const [name, value] of this.byName) if (value !== undefined) yield [name, value];
    yield* this.byDigest?.values() ?? [];
  }

  private markDeleted(name: string): void {
    if (this.byName.size < MIN_SIZE_FOR_TOMBSTONES) return void this.byName.delete(name);
    this.byName.set(name, undefined);
    this.tombstones = (this.tombstones ?? new Set<string>()).add(name);
    if (this.tombstones.size <= MAX_TOMBSTONES) return;
    const [oldest] = this.tombstones;
    this.tombstones.delete(oldest);
    this.byName.delete(oldest);
  }
}
