import { type ComponentChildren, h } from 'preact';
import type { Page } from '../state/paging.ts';

/** A `className` that starts with `key` marks the column of row headers. */
export type Column<Row> = [header: ComponentChildren, className: string, renderCell: (row: Row) => ComponentChildren];

type TableProps<Row> = { label: string; rows: readonly Row[]; columns: Column<Row>[]; keyField?: keyof Row };

export function Table<Row>({ label, rows, columns, keyField }: TableProps<Row>) {
  const headers = columns.map(([header, className]) => h('th', { class: className }, header));
  const renderCells = (row: Row) =>
    columns.map(([, className, renderCell]) => {
      const isKey = className.startsWith('key');
      return h(isKey ? 'th' : 'td', { class: className, scope: isKey ? 'row' : undefined }, renderCell(row));
    });
  return (
    <table aria-label={label}>
      <thead>
        <tr>{headers}</tr>
      </thead>
      <tbody>{rows.map((row) => h('tr', { key: keyField && row[keyField] }, renderCells(row)))}</tbody>
    </table>
  );
}

export function Pager({ itemLabel, page }: { itemLabel: string; page: Page }) {
  const next = page.data?.next;
  if (page.pageNumber === 1 && !next) return null;
  return (
    <nav class="pager" aria-label={`Pages of ${itemLabel}`}>
      <span>Page {page.pageNumber}</span>
      <button type="button" aria-disabled={page.pageNumber === 1} onClick={page.showPreviousPage}>
        Previous
      </button>
      <button type="button" aria-disabled={!next} onClick={() => next && page.showNextPage(next)}>
        Next
      </button>
    </nav>
  );
}
