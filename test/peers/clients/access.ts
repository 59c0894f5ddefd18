import { join } from 'node:path';
import { startDaemon } from '../../support/daemon.ts';
import { runProgram } from '../../support/program.ts';
import { findFreePort, type Server } from '../../support/server.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';
import { requireProgram } from './required-programs.ts';

export const HOST = '127.0.0.1';
export const PASSWORD = 'open-sesame';

export function startWithPassword(...args: string[]): Promise<Server> {
  return startDaemon({ args: ['--requirepass', PASSWORD, ...args] });
}

export async function startWithUnixSocket() {
  const path = join(createTempDirectory(), 'socket');
  return { daemon: await startWithPassword('--unixsocket', path), path };
}

/** Uses one self-signed certificate as the CA, the server certificate and the required client certificate. */
export async function startWithTls() {
  const directory = createTempDirectory();
  const [certFile, keyFile] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  const request = `req -x509 -newkey rsa:2048 -nodes -subj /CN=millrace -addext subjectAltName=IP:${HOST}`;
  await runProgram([requireProgram('openssl'), ...request.split(' '), '-out', certFile, '-keyout', keyFile]);
  const port = await findFreePort();
  const files = ['--tls-cert-file', certFile, '--tls-key-file', keyFile, '--tls-ca-cert-file', certFile];
  return { daemon: await startWithPassword('--tls-port', String(port), ...files), port, certFile, keyFile };
}
