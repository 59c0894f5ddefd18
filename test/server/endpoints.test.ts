import { expect, test } from 'vitest';
import { OperatorError } from '../../src/base/errors.ts';
import { loadConfiguration } from '../../src/config/configuration.ts';
import { resolveHttpPort } from '../../src/config/settings.ts';
import { openListeners, resolveEndpoints } from '../../src/server/endpoints.ts';
import { runFailingStart } from '../support/daemon.ts';

const parseSettings = (flags: string) => loadConfiguration(flags.split(' ').filter(Boolean), {}).settings;

test.each([
  ['', 7379],
  ['--port 6379', 7379],
  ['--port 0 --tls-port 6379', 7379],
  ['--port 6380', 0],
  ['--port 6380 --http-port 8080', 8080],
  ['--http-port 0', 0],
])('with "%s", the HTTP port is %d', (flags, port) => {
  expect(resolveHttpPort(parseSettings(flags))).toBe(port);
});

test('an HTTP port in use fails startup only if http-port is set', async () => {
  const warnings = [];
  const listeners = {
    urls: ['redis://'],
    openPort: async (protocolServer) =>
      protocolServer === 'http' ? Promise.reject(new OperatorError('in use')) : undefined,
  };
  const startListeners = (flags: string) =>
    openListeners(listeners, { resp: 'resp', http: 'http' }, parseSettings(flags), undefined, {
      warn: (fields) => warnings.push(fields),
    });
  await startListeners('');
  expect(warnings).toEqual([{ cause: 'in use' }]);
  await expect(startListeners('--http-port 7379')).rejects.toThrow('in use');
  await expect(resolveEndpoints(parseSettings('--http-port 6379'))).rejects.toThrow('which RESP uses');
});

test('protected mode applies when HTTP is the only listener', async () => {
  const { stderr } = await runFailingStart({ port: 0, args: ['--http-port', '7379', '--bind', '*'] });
  expect(stderr).toContain('protected-mode is yes');
});

test.each(['*', 'app.example', 'https://app.example/path', 'https://*.example'])(
  '%s is rejected as an origin',
  (origin) => {
    expect(() => parseSettings(`--http-allow-origin ${origin}`)).toThrow('a scheme and a host');
  },
);
