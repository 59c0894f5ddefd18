import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { get } from 'node:https';
import { connect as connectPlain } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ConnectionOptions, connect } from 'node:tls';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { MAX_CONCURRENT_HANDSHAKES } from '../../src/transport/tls-acceptor.ts';
import { ConnectionClosedError } from '../support/client.ts';
import { runFailingStart } from '../support/daemon.ts';
import { createSocketClient, launchDaemon } from '../support/launch.ts';
import { findFreePort } from '../support/server.ts';

const directory = mkdtempSync(join(tmpdir(), 'millrace-tls-'));
const resolvePath = (name: string) => join(directory, name);
const loadIdentity = (name: string) => ({
  cert: readFileSync(resolvePath(`${name}.crt`)),
  key: readFileSync(resolvePath(`${name}.key`)),
});
const SERVER = ['--tls-cert-file', resolvePath('server.crt'), '--tls-key-file', resolvePath('server.key')];
const AUTHORITY = ['--tls-ca-cert-file', resolvePath('ca.crt')];
const NO_CLIENT_AUTH = ['--tls-auth-clients', 'no'];

beforeAll(() => {
  const runOpenssl = (command: string) =>
    execFileSync('openssl', command.split(' '), { cwd: directory, stdio: 'pipe' });
  for (const name of ['ca', 'untrusted', 'server', 'renewed', 'client']) {
    const signer = ['ca', 'untrusted'].includes(name) ? '' : ' -CA ca.crt -CAkey ca.key';
    runOpenssl(
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key -out ${name}.crt ` +
        `-subj /CN=${name} -addext subjectAltName=IP:127.0.0.1${signer}`,
    );
  }
  runOpenssl('pkey -in server.key -aes256 -passout pass:hunter2 -out locked.key');
  mkdirSync(resolvePath('authorities'));
  copyFileSync(resolvePath('ca.crt'), resolvePath('authorities/ca.pem'));
});
afterAll(() => rmSync(directory, { recursive: true }));

async function startTlsDaemon(...args: string[]) {
  const port = await findFreePort();
  const program = await launchDaemon(['--port', '0', '--tls-port', String(port), ...SERVER, ...args]);
  const openClient = (options?: ConnectionOptions) =>
    createSocketClient(connect({ host: '127.0.0.1', port, ca: readFileSync(resolvePath('ca.crt')), ...options }));
  const canConnect = (options?: ConnectionOptions) =>
    openClient(options)
      .call('PING')
      .then(
        (reply) => reply === 'PONG',
        (error) => (error instanceof ConnectionClosedError ? false : Promise.reject(error)),
      );
  return { port, program, openClient, canConnect };
}

test('with TLS, HTTP is HTTPS, under the same rule for certificates', async () => {
  const port = await findFreePort();
  await startTlsDaemon(...AUTHORITY, '--http-port', String(port));
  const getStatusCode = (options: object) =>
    new Promise((resolve) => {
      const target = {
        host: '127.0.0.1',
        port,
        path: '/v1/streams',
        ca: readFileSync(resolvePath('ca.crt')),
        agent: false,
      };
      get({ ...target, ...options }, (response) => resolve(response.resume().statusCode)).on('error', () =>
        resolve('closed'),
      );
    });
  expect(await Promise.all([loadIdentity('client'), loadIdentity('untrusted'), {}].map(getStatusCode))).toEqual([
    200,
    'closed',
    'closed',
  ]);
  await expect(fetch(`http://127.0.0.1:${port}/healthz`)).rejects.toThrow();
});

test('pipelines, large entries and blocked reads work over TLS, and a stop is clean', async () => {
  const { program, openClient } = await startTlsDaemon(...NO_CLIENT_AUTH);
  const [writer, reader] = [openClient(), openClient()];
  const large = 'x'.repeat(3_000_000);
  reader.send('XREAD', 'BLOCK', 0, 'STREAMS', 'large', '0');
  const ids = Array.from({ length: 20_000 }, (_, index) => `${index + 1}-0`);
  expect(await writer.pipeline(ids.map((id) => ['XADD', 's', id, 'f', id]))).toEqual(ids);
  await writer.call('XADD', 'large', '1-0', 'f', large);
  expect(await reader.read()).toEqual([['large', [['1-0', ['f', large]]]]]);
  expect(await reader.call('XRANGE', 's', '-', '+')).toEqual(ids.map((id) => [id, ['f', id]]));
  writer.send('XADD', 's', '99999-0', 'f', 'v');
  writer.socket.end();
  expect(await writer.readUntilClosed()).toEqual(['99999-0']);
  expect(await program.stop('SIGTERM')).toMatchObject({ code: 0, stderr: '' });
});

test.each([
  ['by default', AUTHORITY, [true, false, false]],
  ['with a directory of authorities', ['--tls-ca-cert-dir', resolvePath('authorities')], [true, false, false]],
  ['if optional', [...AUTHORITY, '--tls-auth-clients', 'optional'], [true, true, false]],
  ['if not requested', NO_CLIENT_AUTH, [true, true, true]],
])('%s, a signed, an absent and a foreign certificate are admitted or not', async (_, args, expected) => {
  const { canConnect } = await startTlsDaemon(...args);
  expect(await Promise.all([loadIdentity('client'), {}, loadIdentity('untrusted')].map(canConnect))).toEqual(expected);
});

test('only the versions and ciphers that are set are accepted', async () => {
  const { openClient, canConnect } = await startTlsDaemon(
    ...NO_CLIENT_AUTH,
    '--tls-ciphers',
    'ECDHE-ECDSA-AES256-GCM-SHA384',
  );
  const admin = openClient();
  expect(await canConnect({ maxVersion: 'TLSv1.2', ciphers: 'ECDHE-ECDSA-AES256-GCM-SHA384' })).toBe(true);
  expect(await canConnect({ maxVersion: 'TLSv1.2', ciphers: 'ECDHE-ECDSA-AES128-GCM-SHA256' })).toBe(false);
  await admin.call('CONFIG', 'SET', 'tls-protocols', 'TLSv1.3', 'tls-ciphersuites', 'TLS_AES_256_GCM_SHA384');
  expect(await canConnect({ maxVersion: 'TLSv1.2' })).toBe(false);
  expect(await canConnect({ ciphers: 'TLS_AES_128_GCM_SHA256' })).toBe(false);
  expect(await canConnect()).toBe(true);
});

test('CONFIG SET renews the certificate, unless its key does not match', async () => {
  const { openClient } = await startTlsDaemon(
    ...NO_CLIENT_AUTH,
    '--tls-key-file',
    resolvePath('locked.key'),
    '--tls-key-file-pass',
    'hunter2',
  );
  const admin = openClient();
  const getCertificateName = async () => {
    const client = openClient();
    await client.call('PING');
    return client.socket.getPeerCertificate().subject.CN;
  };
  const newCertificate = ['CONFIG', 'SET', 'tls-cert-file', resolvePath('renewed.crt')];
  expect(await admin.call(...newCertificate)).toEqual({ error: expect.stringContaining('does not belong') });
  expect(await getCertificateName()).toBe('server');
  expect(await admin.call(...newCertificate, 'tls-key-file', resolvePath('renewed.key'))).toBe('OK');
  expect(await getCertificateName()).toBe('renewed');
  expect(String(await admin.call('CONFIG', 'GET', '*'))).not.toContain('hunter2');
});

test('SIGHUP reloads the certificate files, and keeps the previous ones if they are invalid', async () => {
  const files = ['--tls-cert-file', resolvePath('rotated.crt'), '--tls-key-file', resolvePath('rotated.key')];
  for (const suffix of ['crt', 'key']) copyFileSync(resolvePath(`server.${suffix}`), resolvePath(`rotated.${suffix}`));
  const { openClient, program } = await startTlsDaemon(...NO_CLIENT_AUTH, ...files);
  const getNameAfterReload = async (expectedLog: string) => {
    program.child.kill('SIGHUP');
    await vi.waitUntil(() => program.stdout.includes(expectedLog), 10_000);
    const client = openClient();
    await client.call('PING');
    return client.socket.getPeerCertificate().subject.CN;
  };
  copyFileSync(resolvePath('renewed.crt'), resolvePath('rotated.crt'));
  expect(await getNameAfterReload('could not reload')).toBe('server');
  copyFileSync(resolvePath('renewed.key'), resolvePath('rotated.key'));
  expect(await getNameAfterReload('reloaded the TLS')).toBe('renewed');
});

test('clients beyond maxclients get an error, and unfinished handshakes are bounded and do not delay shutdown', async () => {
  const { port, program, openClient, canConnect } = await startTlsDaemon(...NO_CLIENT_AUTH, '--maxclients', '1');
  const first = openClient();
  await first.call('PING');
  expect(await openClient().read()).toEqual({ error: 'ERR max number of clients reached' });
  const idleClients = Array.from({ length: 10 }, () => createSocketClient(connectPlain(port, '127.0.0.1')));
  await once(idleClients[9].socket, 'close');
  for (const client of [first, ...idleClients.slice(1)]) client.close();
  await vi.waitUntil(() => canConnect(), 10_000);
  expect(await program.stop('SIGTERM')).toMatchObject({ code: 0 });
});

test('a client beyond the concurrent handshake limit waits until one ends', async () => {
  const { port, openClient } = await startTlsDaemon(...NO_CLIENT_AUTH);
  const admin = openClient();
  await admin.call('PING');
  const idleClients = Array.from({ length: MAX_CONCURRENT_HANDSHAKES }, () =>
    createSocketClient(connectPlain(port, '127.0.0.1')),
  );
  await Promise.all(idleClients.map(({ socket }) => once(socket, 'connect')));
  const late = openClient();
  late.send('PING');
  // Each PING takes an event loop iteration, in which the daemon accepts at least one queued socket.
  for (let pass = 0; pass < 2 * MAX_CONCURRENT_HANDSHAKES; pass++) await admin.call('PING');
  expect(await admin.call('INFO', 'clients')).toContain('connected_clients:1\r');
  idleClients[0].close();
  expect(await late.read()).toBe('PONG');
});

test.each([
  [NO_CLIENT_AUTH, 'needs tls-cert-file and tls-key-file'],
  [SERVER, 'needs tls-ca-cert-file or tls-ca-cert-dir'],
  [[...SERVER, '--tls-ca-cert-file', resolvePath('ca.key')], 'ca.key: no PEM certificate'],
  [
    [...SERVER, ...NO_CLIENT_AUTH, '--tls-key-file', resolvePath('locked.key')],
    'tls-key-file-pass does not decrypt it',
  ],
  [[...SERVER, ...NO_CLIENT_AUTH, '--tls-ciphers', 'NONESUCH'], 'no cipher match'],
  [[...SERVER, ...AUTHORITY, '--bind', '*'], 'protected-mode is yes'],
])('startup fails with invalid TLS settings, case %#', async (args, problem) => {
  const { code, stderr } = await runFailingStart({
    port: 0,
    args: ['--tls-port', String(await findFreePort()), ...args],
  });
  expect([code, stderr]).toEqual([1, expect.stringContaining(problem)]);
});
