// docs/settings.md is prose around tables that come from the source. `npm test -- settings-page -u` rewrites them.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FIXED_DIRECTIVES } from '../../src/config/redis-directives.ts';
import { describeSetting, SETTING_GROUPS } from '../../src/config/settings.ts';
import { projectRoot } from '../support/daemon.ts';

const PAGE = join(projectRoot, 'docs', 'settings.md');
const GENERATED_TABLE = /<!-- generated: (.+) -->\n(?:\|.*\n)*/g;

const formatCode = (text: string) => text && `\`${text}\``;
const formatTable = (head: string[], rows: string[][]) =>
  [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |\n`).join('');

function buildTables(): Map<string, string> {
  const groups = Object.entries(SETTING_GROUPS).map(([title, settings]) => {
    const rows = Object.entries(settings).map(([name, setting]) => [
      formatCode(name),
      setting.defaultDescription ?? formatCode(setting.defaultText),
      setting.isLive ? 'yes' : '',
      describeSetting(setting),
    ]);
    return [title, formatTable(['setting', 'default', 'live', 'meaning'], rows)];
  });
  const fixed = [...FIXED_DIRECTIVES].map(([name, { value, difference, isFatal, isCompatible }]) => [
    formatCode(name),
    value === undefined ? '' : formatCode(value || '""'),
    isFatal ? 'fails startup' : isCompatible('another') ? 'is ignored' : 'gets a warning',
    difference,
  ]);
  return new Map([...groups, ['Fixed', formatTable(['directive', 'here', 'asking for more', 'because'], fixed)]]);
}

test('docs/settings.md has every table, as generated from the source', async () => {
  const remainingTables = buildTables();
  const page = readFileSync(PAGE, 'utf8').replace(GENERATED_TABLE, (_, title) => {
    const text = remainingTables.get(title);
    remainingTables.delete(title);
    return `<!-- generated: ${title} -->\n${text}`;
  });
  expect([...remainingTables.keys()]).toEqual([]);
  await expect(page).toMatchFileSnapshot(PAGE);
});
