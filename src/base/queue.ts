/** A FIFO queue with amortized O(1) operations. `Array.shift` is O(n) on a large array. */
export class Queue<T> {
  private items: Array<T | undefined> = [];
  private head = 0;
  private tail = 0;

  get first(): T | undefined {
    return this.head < this.tail ? this.items[this.head] : undefined;
  }

  push(item: T): void {
    this.items[this.tail++] = item;
  }

  toArray(): T[] {
    return this.items.slice(this.head, this.tail) as T[];
  }

  removeFirst(): void {
    this.items[this.head++] = undefined;
    if (this.head > 1024 && 2 * this.head > this.tail) this.items = this.items.slice(this.head, this.tail);
    else if (this.head < this.tail) return;
    this.tail -= this.head;
    this.head = 0;
  }
}
