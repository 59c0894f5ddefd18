import { readFileSync } from 'node:fs';

const read = (path) => readFileSync(path, 'utf8');
const { dependencies } = JSON.parse(read('package.json'));

// V8 reads each imported name from a cell, and so cannot fold a constant or trust a call across modules. As one
// module, the daemon takes about a tenth less CPU for a command, and starts 0.1 s sooner.
const daemon = {
  input: 'src/cli/main.ts',
  platform: 'node',
  external: [...Object.keys(dependencies), './run-tool.ts', './thread-pool.ts'],
  makeAbsoluteExternalsRelative: false,
  output: {
    dir: 'dist',
    cleanDir: true,
    entryFileNames: 'cli/[name].js',
    chunkFileNames: 'cli/[name].js',
    paths: { './run-tool.ts': './run-tool.js', './thread-pool.ts': './thread-pool.js' },
  },
};

// The tools have their own copy of the engine, since sharing it would split the daemon into several modules.
const tools = {
  input: 'src/cli/run-tool.ts',
  platform: 'node',
  external: Object.keys(dependencies),
  output: { dir: 'dist', entryFileNames: 'cli/[name].js', chunkFileNames: 'cli/tool-[name].js' },
};

// The daemon starts this module on a worker thread.
const encoderWorker = {
  input: 'src/storage/compaction/encoder-worker.ts',
  platform: 'node',
  external: Object.keys(dependencies),
  output: { dir: 'dist', entryFileNames: 'cli/[name].js' },
};

// The daemon imports this module before its dependencies.
const threadPool = { ...encoderWorker, input: 'src/cli/thread-pool.ts' };

const licenceOf = (name) => `/*! ${name}\n\n${read(`node_modules/${name}/LICENSE`)}*/\n`;

/** In the order of the cascade. */
const STYLES = ['base', 'controls', 'forms', 'shell', 'streams', 'tables', 'mobile'];

const consoleFiles = {
  name: 'console-files',
  generateBundle() {
    const emit = (fileName, source) => this.emitFile({ type: 'asset', fileName, source });
    for (const name of ['index.html', 'icon.svg']) emit(name, read(`src/console/${name}`));
    const styles = STYLES.map((name) => read(`src/console/styles/${name}.css`));
    emit('console.css', [licenceOf('uplot'), read('node_modules/uplot/dist/uPlot.min.css'), ...styles].join('\n'));
  },
};

const webConsole = {
  input: 'src/console/main.tsx',
  platform: 'browser',
  tsconfig: 'src/console/tsconfig.json',
  plugins: [consoleFiles],
  output: {
    dir: 'dist/console',
    entryFileNames: 'console.js',
    minify: true,
    postBanner: ['preact', 'uplot'].map(licenceOf).join(''),
  },
};

// The daemon comes first, since its build empties dist.
export default [daemon, encoderWorker, threadPool, tools, webConsole];
