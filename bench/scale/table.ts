/** The scale suite's results as a Markdown table. */
import { type Column, formatBoldIf, formatTableHeader, formatTableRow } from '../report/markdown.ts';
import { formatQuantity } from '../report/units.ts';
import type { Row } from './rows.ts';

function formatVerdict({ target, met }: Row): string {
  if (target === undefined) return '';
  if (met === undefined) return '-';
  return met ? 'yes' : '**no**';
}

function isLoss({ millrace, peer, unit }: Row): boolean {
  if (millrace === undefined || peer === undefined) return false;
  return unit === 'entries/s' ? millrace < peer : millrace > peer;
}

export class ScaleTable {
  private readonly columns: readonly Column[];

  constructor(scenarios: readonly string[], own: string, peer = 'no peer') {
    this.columns = [
      { heading: 'scenario', width: Math.max(...scenarios.map(({ length }) => length)), isText: true },
      { heading: 'measure', width: 58, isText: true },
      { heading: own, width: 14 },
      { heading: peer, width: 14 },
      { heading: 'target', width: 24, isText: true },
      { heading: 'met', width: 6, isText: true },
    ];
  }

  formatHeader(): string {
    return formatTableHeader(this.columns);
  }

  formatRows(scenario: string, rows: readonly Row[]): string {
    const lines = rows.map((row, index) => {
      const [own, peer] = [row.millrace, row.peer].map((value) =>
        value === undefined ? '-' : formatQuantity(value, row.unit),
      );
      const name = index === 0 ? scenario : '';
      return formatTableRow(this.columns, [
        name,
        row.measure,
        formatBoldIf(isLoss(row), own),
        peer,
        row.target ?? '',
        formatVerdict(row),
      ]);
    });
    return lines.join('\n');
  }

  formatFailedRow(scenario: string): string {
    return formatTableRow(this.columns, [scenario, '**failed**']);
  }
}

export function formatSummary(rows: readonly Row[], factor: number): string {
  const rowsWithTarget = rows.filter(({ met }) => met !== undefined);
  const met = rowsWithTarget.filter((row) => row.met);
  const notes = [
    `Targets met: ${met.length} of ${rowsWithTarget.length}. Losses are in bold. A MB is 1,000,000 bytes.`,
  ];
  if (rows.some((row) => formatVerdict(row) === '-'))
    notes.push('A target marked - needs a peer (--peer PATH), --previous-build, or /proc.');
  if (factor !== 1) notes.push('The targets are meant for --scale 1.');
  return notes.join('\n');
}
