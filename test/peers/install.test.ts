// These tests clone the last commit, so they exclude uncommitted changes.

import { spawnSync } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { beforeAll, expect, test, vi } from 'vitest';
import { projectRoot } from '../support/daemon.ts';
import { runProgram } from '../support/program.ts';
import { Server } from '../support/server.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

vi.setConfig({ testTimeout: 600_000 });

/** The environment without the variables that `npm run` and vitest add, which refer to the checkout. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(npm_(package_|lifecycle_|config_local_prefix$)|INIT_CWD$|NODE_(ENV|PATH)$|VITEST)/.test(name),
    ),
  ),
  PATH: process.env.PATH.split(delimiter)
    .filter((directory) => !directory.endsWith(join('node_modules', '.bin')))
    .join(delimiter),
  npm_config_prefer_offline: 'true',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
};

beforeAll(() => {
  for (const program of ['git', 'npm']) {
    if (spawnSync(program, ['--version']).error) throw new Error(`Install ${program}: these tests need it on PATH.`);
  }
});

async function cloneRepository() {
  const clone = createTempDirectory();
  await runProgram(['git', 'clone', '--quiet', projectRoot, clone], { env });
  return clone;
}

async function expectToServeFrom(cwd, command) {
  const server = await Server.start(command, { dir: null, spawn: { cwd, env, detached: true } });
  expect(await (await server.connect()).call('XADD', 's', '1-0', 'k', 'v')).toBe('1-0');
  expect(await server.stop()).toMatchObject({ code: 0 });
  expect(readdirSync(join(cwd, 'data'))).toContainEqual(expect.stringMatching(/\.log$/));

  await server.restart();
  expect(await (await server.connect()).call('XRANGE', 's', '-', '+')).toEqual([['1-0', ['k', 'v']]]);
}

async function expectToInstallAndServe(source) {
  const cwd = createTempDirectory();
  writeFileSync(join(cwd, 'package.json'), '{ "private": true }\n');
  await runProgram(['npm', 'install', source], { cwd, env });
  await expectToServeFrom(cwd, [join(cwd, 'node_modules', '.bin', 'millrace')]);
}

test('the tarball from npm pack installs outside the checkout and serves there', async () => {
  const destination = createTempDirectory();
  await runProgram(['npm', 'pack', '--pack-destination', destination], { cwd: await cloneRepository(), env });
  await expectToInstallAndServe(join(destination, readdirSync(destination)[0]));
});

test('a git URL installs outside the checkout and serves there', async () => {
  await expectToInstallAndServe(`git+${pathToFileURL(await cloneRepository())}`);
});

test('npm start alone serves from a new clone, and stops on SIGTERM', async () => {
  await expectToServeFrom(await cloneRepository(), ['npm', 'start', '--']);
});
