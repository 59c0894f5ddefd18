// Usage: node test/lint/check-imports.ts SOURCE_DIRECTORY. Prints each disallowed import and import cycle, and exits 1
// if there are any.
import { globSync, readFileSync } from 'node:fs';
import { dirname, extname, join } from 'node:path';
import { parseAst } from 'rolldown/parseAst';
import { ALLOWED_IMPORTS, ALLOWED_IO } from './allowed-imports.ts';

interface Import {
  /** A path under the source directory, or a package name. */
  readonly target: string;
  readonly isLocal: boolean;
  /** Loaded before the importer runs: neither `import type` nor `import()`. */
  readonly isStatic: boolean;
}

const MODULES = Object.keys(ALLOWED_IMPORTS).sort((a, b) => b.length - a.length);

function findModule(path: string): string | undefined {
  return MODULES.find((name) => path.startsWith(`${name}/`));
}

function* listImports(node, path: string): Generator<Import> {
  if (typeof node !== 'object' || node === null) return;
  const specifier = node.source?.value;
  if (typeof specifier === 'string') {
    const isLocal = specifier.startsWith('.');
    const isStatic = /Declaration$/.test(node.type) && (node.importKind ?? node.exportKind) !== 'type';
    yield { target: isLocal ? join(dirname(path), specifier) : specifier, isLocal, isStatic };
  }
  for (const child of Object.values(node)) yield* listImports(child, path);
}

function isAllowed(module: string, { target, isLocal }: Import): boolean {
  if (!isLocal) return ALLOWED_IO[target.split('/')[0]]?.includes(module) ?? true;
  return [module, ...ALLOWED_IMPORTS[module]].includes(findModule(target) ?? '');
}

function* findDisallowedImports(graph: Map<string, Import[]>): Generator<string> {
  for (const [path, imports] of graph) {
    const module = findModule(path);
    if (!module) yield `${path}: its directory is not in the table of allowed imports`;
    for (const imported of module ? imports : []) {
      if (!isAllowed(module, imported)) yield `${path}: ${module} must not import ${imported.target}`;
    }
  }
}

function* findCycles(graph: Map<string, Import[]>): Generator<string> {
  const visitedPaths = new Set<string>();
  function* visitFile(path: string, importers: string[]): Generator<string> {
    if (importers.includes(path))
      yield `import cycle: ${[...importers.slice(importers.indexOf(path)), path].join(' -> ')}`;
    if (visitedPaths.has(path)) return;
    visitedPaths.add(path);
    for (const { target, isStatic } of graph.get(path) ?? [])
      if (isStatic) yield* visitFile(target, [...importers, path]);
  }
  for (const path of graph.keys()) yield* visitFile(path, []);
}

const sourceDirectory = process.argv[2];
const graph = new Map<string, Import[]>();
for (const path of globSync('**/*.{ts,tsx}', { cwd: sourceDirectory }).sort()) {
  const program = parseAst(readFileSync(join(sourceDirectory, path), 'utf8'), { lang: extname(path).slice(1) });
  graph.set(path, [...listImports(program, path)]);
}
const violations = [...findDisallowedImports(graph), ...findCycles(graph)];
for (const violation of violations) console.error(violation);
if (violations.length > 0) process.exitCode = 1;
