// The table of allowed imports between the modules of src/. `npm run lint` enforces it, for type imports too.

/** Each layer may import the layers after it. */
const ENGINE_LAYERS = [
  'server',
  'config',
  'protocols',
  'transport',
  'commands',
  'execution',
  'replication',
  'archive',
  'broker',
  'storage',
  'types',
  'keyspace',
];
const FOUNDATION = ['index', 'log', 'disk', 'base'];
const ENGINE = [...ENGINE_LAYERS, ...FOUNDATION];

const listLayersFrom = (layer: string) => ENGINE.slice(ENGINE.indexOf(layer));

/** For each module, the modules that it may import. A file belongs to the longest name that is a prefix of its path. */
export const ALLOWED_IMPORTS: Record<string, readonly string[]> = {
  cli: ['tools/admin', 'tools/import', 'tools/crashtest', 'tools/simulator', 'client', ...ENGINE],
  'tools/simulator': ['tools/admin', 'client', ...ENGINE],
  'tools/admin': listLayersFrom('archive'),
  // These are clients of any RESP server, so they share no code with the engine.
  'tools/import': ['client', 'base'],
  'tools/crashtest': ['client', 'base'],
  client: ['base'],
  console: [],
  ...Object.fromEntries(ENGINE_LAYERS.map((layer) => [layer, listLayersFrom(layer)])),
  config: ['base'],
  index: ['base'],
  log: ['disk', 'base'],
  disk: ['base'],
  base: [],
};

/**
 * The modules that may use files or sockets directly. All other modules use `Disk` or `transport`, so that they can be
 * simulated.
 */
export const ALLOWED_IO: Record<string, readonly string[]> = {
  'node:fs': ['cli', 'tools/import', 'tools/crashtest', 'config', 'protocols', 'transport', 'disk'],
  'node:net': [
    'cli',
    'tools/import',
    'tools/crashtest',
    'tools/simulator',
    'client',
    'config',
    'protocols',
    'transport',
  ],
};
