/** The address of a payload byte in the log. Consecutive bytes of a payload have consecutive positions. */
export type Position = number & { readonly brand: 'Position' };

/** The location of an entry's payload in the log. */
export interface Extent {
  readonly position: Position;
  readonly length: number;
}
