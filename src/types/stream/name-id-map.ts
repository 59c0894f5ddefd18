import { NameMap } from '../../base/name-map.ts';

interface Member {
  readonly name: string;
  readonly number: number;
}

/** A stream's groups or a group's consumers. Clients refer to them by name, and the log by a never-reused number. */
export class NameIdMap<T extends Member> {
  nextNumber: number;
  private readonly byName = new NameMap<T>();
  private readonly byNumber = new Map<number, T>();

  constructor(nextNumber = 1) {
    this.nextNumber = nextNumber;
  }

  get size(): number {
    return this.byNumber.size;
  }

  getByName(name: string): T | undefined {
    return this.byName.get(name);
  }

  getByNumber(number: number): T | undefined {
    return this.byNumber.get(number);
  }

  add(member: T): void {
    this.byName.set(member.name, member);
    this.byNumber.set(member.number, member);
    this.nextNumber = Math.max(this.nextNumber, member.number + 1);
  }

  remove(member: T): void {
    this.byName.delete(member.name);
    this.byNumber.delete(member.number);
  }

  values(): IterableIterator<T> {
    return this.byNumber.values();
  }

  /** Returns the members sorted by name in byte order, as Redis lists them. */
  toSorted(): T[] {
    return [...this.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  }
}
