import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { PageTable } from '../../src/log/page-table.ts';

test('finds each page in its last assigned slot, with hash collisions and page numbers above 2^32', async () => {
  const page = fc.tuple(fc.nat(40), fc.nat(2)).map(([low, high]) => low + high * 2 ** 32);
  await fc.assert(
    fc.property(
      fc.integer({ min: 1, max: 9 }),
      fc.array(fc.tuple(fc.nat(), page), { size: 'large' }),
      (slots, steps) => {
        const table = new PageTable(slots);
        const pages: number[] = [];
        for (const [choice, page] of steps) {
          expect(table.findSlot(page)).toBe(pages.indexOf(page));
          if (pages.includes(page)) continue;
          pages[choice % slots] = page;
          table.assignSlot(choice % slots, page);
        }
        pages.forEach((page, slot) => void expect(table.findSlot(page)).toBe(slot));
        expect(table.size).toBe(Object.keys(pages).length);
      },
    ),
    { seed: 1 },
  );
});
