/** A Markdown table with fixed column widths, so that rows align on a terminal when printed incrementally. */
export interface Column {
  readonly heading: string;
  /** The expected maximum cell width. A wider cell only breaks the alignment. */
  readonly width: number;
  readonly isText?: boolean;
}

const getWidth = ({ heading, width }: Column) => Math.max(heading.length, width);

export function formatTableRow(columns: readonly Column[], cells: readonly string[]): string {
  const padded = columns.map((column, index) => {
    const cell = (cells[index] ?? '').replaceAll('|', '\\|');
    return column.isText ? cell.padEnd(getWidth(column)) : cell.padStart(getWidth(column));
  });
  return `| ${padded.join(' | ')} |`;
}

export function formatTableHeader(columns: readonly Column[]): string {
  const headings = columns.map(({ heading }) => heading);
  const rules = columns.map((column) => '-'.repeat(getWidth(column) - 1) + (column.isText ? '-' : ':'));
  return `${formatTableRow(columns, headings)}\n${formatTableRow(columns, rules)}`;
}

export function formatBoldIf(isBold: boolean, text: string): string {
  return isBold ? `**${text}**` : text;
}
