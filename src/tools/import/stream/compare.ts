import { DivergenceError } from '../errors.ts';
import type { RemoteKey } from '../type-importer.ts';
import { readEntryPages, splitEntries } from './entries.ts';
import type { IdRange } from './id-range.ts';

/**
 * Compares `fullRange` byte for byte, and yields the IDs that exist only on the target, newest first. Throws if a
 * source entry is missing or differs on the target.
 */
export async function* compareEntries(
  source: RemoteKey,
  target: RemoteKey,
  fullRange: IdRange,
): AsyncGenerator<{ range: IdRange; ids: string[] }> {
  for await (const targetPage of readEntryPages(target, fullRange, { isBackwards: true })) {
    const { range } = targetPage;
    let unmatched: Map<string, Buffer> | undefined;
    const getUnmatchedEntries = () =>
      (unmatched ??= new Map(splitEntries(targetPage).map(({ id, bytes }) => [id, bytes])));
    const options = { isBackwards: true, firstCount: targetPage.ends.length + 1 };
    for await (const page of readEntryPages(source, range, options)) {
      if (page.bytes.equals(targetPage.bytes)) {
        unmatched = new Map();
        continue;
      }
      for (const { id, bytes } of splitEntries(page)) {
        if (!getUnmatchedEntries().get(id)?.equals(bytes)) throw new DivergenceError();
        getUnmatchedEntries().delete(id);
      }
    }
    const ids = [...getUnmatchedEntries().keys()];
    if (ids.length > 0) yield { range, ids };
  }
}
