import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';

const root = import.meta.dirname;
const timeouts = { testTimeout: 120_000, hookTimeout: 120_000 };

export default defineConfig({
  test: {
    // vitest's default reserves one core, so a two-core machine would run only one test file at a time.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    projects: [
      { root, test: { name: 'own', include: ['**/*.test.ts'], exclude: ['peers/**'], ...timeouts } },
      { root, test: { name: 'peers', include: ['peers/**/*.test.ts'], ...timeouts } },
    ],
  },
});
