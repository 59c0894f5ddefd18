import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

function checkImports(sourceByPath: Record<string, string>) {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'millrace-lint-'));
  for (const [path, source] of Object.entries(sourceByPath)) {
    mkdirSync(dirname(join(directory.path, path)), { recursive: true });
    writeFileSync(join(directory.path, path), source);
  }
  const script = join(import.meta.dirname, 'check-imports.ts');
  const { status, stderr } = spawnSync(process.execPath, [script, directory.path], { encoding: 'utf8' });
  return { status, violations: stderr.split('\n').filter(Boolean) };
}

test('accepts downward imports, and a subdirectory that is named like a higher module', () => {
  const files = {
    'commands/streams/a.ts': "import '../server/b.ts'; import '../../storage/snapshot/c.ts';",
    'commands/server/b.ts': "import type { A } from '../streams/a.ts';",
  };
  expect(checkImports(files)).toEqual({ status: 0, violations: [] });
});

test.each([
  ['log/a.ts', "import '../storage/b.ts';", 'log must not import storage/b.ts'],
  ['storage/x/a.ts', "import '../../commands/y/z/b.ts';", 'storage must not import commands/y/z/b.ts'],
  ['keyspace/a.ts', "import type { B } from '../types/string/b.ts';", 'keyspace must not import types/string/b.ts'],
  ['types/a.ts', "export { b } from '../broker/b.ts';", 'types must not import broker/b.ts'],
  ['server/a.ts', "await import('../tools/admin/b.ts');", 'server must not import tools/admin/b.ts'],
  ['tools/import/a.ts', "import '../../log/b.ts';", 'tools/import must not import log/b.ts'],
  ['storage/a.ts', "import 'node:fs/promises';", 'storage must not import node:fs/promises'],
  ['unlisted/a.ts', '', 'its directory is not in the table of allowed imports'],
])('rejects %s with %j', (path, source, message) => {
  expect(checkImports({ [path]: source })).toEqual({ status: 1, violations: [`${path}: ${message}`] });
});

test('rejects an import cycle through nested paths', () => {
  const files = {
    'log/a.ts': "import './x/b.ts';",
    'log/x/b.ts': "import './c.ts';",
    'log/x/c.ts': "import '../a.ts';",
  };
  const violations = ['import cycle: log/a.ts -> log/x/b.ts -> log/x/c.ts -> log/a.ts'];
  expect(checkImports(files)).toEqual({ status: 1, violations });
});
