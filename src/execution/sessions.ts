import type { Session } from './session.ts';

/**
 * The open sessions. Each HTTP request creates a session, so `open` is an array: the discarded hash tables of a resized
 * Map would retain closed sessions until a major GC.
 */
export class Sessions {
  private readonly open: Session[] = [];

  get size(): number {
    return this.open.length;
  }

  add(session: Session): void {
    session.index = this.open.push(session) - 1;
  }

  has(session: Session): boolean {
    return this.open[session.index] === session;
  }

  remove(session: Session): void {
    if (!this.has(session)) return;
    const last = this.open.pop() as Session;
    if (last === session) return;
    this.open[session.index] = last;
    last.index = session.index;
  }

  findById(id: number): Session | undefined {
    return this.open.find((session) => session.id === id);
  }

  listOldestFirst(): Session[] {
    return this.open.toSorted((a, b) => a.id - b.id);
  }
}
