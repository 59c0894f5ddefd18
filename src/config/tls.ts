import { constants, createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createSecureContext, DEFAULT_CIPHERS, type SecureContextOptions } from 'node:tls';
import { getErrorMessage, OperatorError } from '../base/errors.ts';
import type { SettingName, Settings } from './settings.ts';

const PROTOCOL_DISABLE_FLAGS = {
  TLSv1: constants.SSL_OP_NO_TLSv1,
  'TLSv1.1': constants.SSL_OP_NO_TLSv1_1,
  'TLSv1.2': constants.SSL_OP_NO_TLSv1_2,
  'TLSv1.3': constants.SSL_OP_NO_TLSv1_3,
};
const CERTIFICATE = /-----BEGIN (TRUSTED )?CERTIFICATE-----/;

/** Loads and validates the TLS files that `settings` names. */
export function loadTlsOptions(settings: Settings): SecureContextOptions {
  const loadSettingFile = <T>(
    name: SettingName & `tls-${string}-${'file' | 'dir'}`,
    read: (path: string) => T,
  ): T | undefined =>
    settings[name] ? wrapTlsError(`${name} ${settings[name]}`, () => read(settings[name])) : undefined;
  const passphrase = Buffer.from(settings['tls-key-file-pass'], 'latin1');
  const cert = loadSettingFile('tls-cert-file', readCertificates);
  const key = loadSettingFile('tls-key-file', (path) => readKey(path, passphrase));
  if (!cert || !key) throw new OperatorError('tls-port needs tls-cert-file and tls-key-file');
  if (!new X509Certificate(cert).checkPrivateKey(key)) {
    throw new OperatorError('the key in tls-key-file does not belong to the certificate in tls-cert-file');
  }
  // Without `ca`, Node would trust the public certificate authorities.
  const ca = [
    loadSettingFile('tls-ca-cert-file', readCertificates) ?? [],
    loadSettingFile('tls-ca-cert-dir', readAuthorities) ?? [],
  ].flat();
  if (ca.length === 0 && settings['tls-auth-clients'] !== 'no') {
    throw new OperatorError(
      "checking clients' certificates needs tls-ca-cert-file or tls-ca-cert-dir. Give one, or tls-auth-clients no",
    );
  }
  const options: SecureContextOptions = {
    cert,
    key: key.export({ type: 'pkcs8', format: 'pem' }),
    ca,
    dhparam: loadSettingFile('tls-dh-params-file', readRegularFile),
    ciphers: buildCipherList(settings),
    honorCipherOrder: settings['tls-prefer-server-ciphers'],
    minVersion: 'TLSv1',
    secureOptions: computeSecureOptions(settings),
  };
  wrapTlsError('the TLS settings', () => createSecureContext(options));
  return options;
}

function readCertificates(path: string): string {
  const text = readRegularFile(path);
  // Validates the certificate here, because Node silently skips CA certificates that it cannot parse.
  if (!CERTIFICATE.test(text) || !new X509Certificate(text)) throw new Error('no PEM certificate found');
  return text;
}

function readAuthorities(directory: string): string[] {
  const texts = readdirSync(directory)
    .map((name) => join(directory, name))
    .filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile())
    .map(readRegularFile)
    .filter((text) => CERTIFICATE.test(text));
  if (texts.length === 0) throw new Error('no PEM certificate found');
  return texts;
}

function readKey(path: string, passphrase: Buffer): KeyObject {
  const key = readRegularFile(path);
  try {
    return createPrivateKey({ key, passphrase });
  } catch {
    throw new Error(key.includes('ENCRYPTED') ? 'tls-key-file-pass does not decrypt it' : 'no PEM private key found');
  }
}

/**
 * Throws unless `path` is a regular file. CONFIG SET can name any path, and reading a pipe or a device could block
 * indefinitely.
 */
function readRegularFile(path: string): string {
  if (!statSync(path).isFile()) throw new Error('not a regular file');
  return readFileSync(path, 'latin1');
}

/**
 * Joins `tls-ciphers` and `tls-ciphersuites` into Node's single list, in which TLS 1.3 suites are the names that start
 * with `TLS_`.
 */
function buildCipherList({ 'tls-ciphers': ciphers, 'tls-ciphersuites': suites }: Settings): string {
  const isSuite = (name: string) => name.startsWith('TLS_');
  if (suites && !suites.split(':').every(isSuite)) {
    throw new OperatorError('each name in tls-ciphersuites must start with TLS_');
  }
  const defaults = DEFAULT_CIPHERS.split(':');
  return [suites || defaults.filter(isSuite), ciphers || defaults.filter((name) => !isSuite(name))].flat().join(':');
}

function computeSecureOptions(settings: Settings): number {
  const accepted: readonly string[] = settings['tls-protocols'];
  let options = constants.SSL_OP_NO_RENEGOTIATION | (settings['tls-session-caching'] ? 0 : constants.SSL_OP_NO_TICKET);
  for (const [protocol, disableFlag] of Object.entries(PROTOCOL_DISABLE_FLAGS)) {
    if (!accepted.includes(protocol)) options |= disableFlag;
  }
  return options;
}

function wrapTlsError<T>(subject: string, operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    throw new OperatorError(`cannot use ${subject}: ${getErrorMessage(error)}`);
  }
}
