import { ID_WORDS } from './row-leaf.ts';
import { RowTable } from './row-table.ts';
import type { StreamId } from './stream-id.ts';

/** An ordered map from IDs to IDs, with no object per row. */
export class IdMap extends RowTable {
  constructor() {
    super(2 * ID_WORDS);
  }

  get value(): StreamId {
    return this.leaf.getId(this.row + ID_WORDS);
  }

  /** Inserts `key`, which must not be in the map, with `value`. */
  put(key: StreamId, value: StreamId): void {
    this.add(key);
    this.leaf.setId(this.row + ID_WORDS, value);
  }
}
