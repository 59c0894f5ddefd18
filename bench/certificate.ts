import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LOOPBACK } from '../src/client/loopback.ts';

const REQUEST = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=bench -addext subjectAltName=IP:${LOOPBACK}`;

interface Certificate {
  readonly certFile: string;
  readonly keyFile: string;
  /** The PEM contents of `certFile`. */
  readonly certificate: string;
}

let cached: Certificate | undefined;

/** Returns a cached self-signed certificate for loopback. The files are deleted at process exit. */
export function getTemporaryCertificate(): Certificate {
  if (cached) return cached;
  const directory = mkdtempSync(join(tmpdir(), 'millrace-bench-tls-'));
  process.on('exit', () => rmSync(directory, { recursive: true, force: true }));
  const [certFile, keyFile] = [join(directory, 'cert.pem'), join(directory, 'key.pem')];
  try {
    execFileSync('openssl', [...REQUEST.split(' '), '-out', certFile, '-keyout', keyFile], { stdio: 'pipe' });
  } catch (cause) {
    throw new Error(`openssl failed to create a certificate: ${(cause as Error).message}`, { cause });
  }
  cached = { certFile, keyFile, certificate: readFileSync(certFile, 'utf8') };
  return cached;
}
