/** Timed commands are encoded in advance, and every server receives the same bytes. */
export type Argument = string | number;

export interface Batch {
  readonly bytes: Buffer;
  readonly commands: number;
}

export function createArray<T>(length: number, createItem: (index: number) => T): T[] {
  return Array.from({ length }, (_, index) => createItem(index));
}

export function createBatch(commands: readonly string[]): Batch {
  return { bytes: Buffer.from(commands.join(''), 'latin1'), commands: commands.length };
}
