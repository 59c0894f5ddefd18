/** Per-workload overrides of server flags and connection settings. */
import { ReplyError } from '../../src/client/connection.ts';
import { findFreePort } from '../../src/client/loopback.ts';
import { getTemporaryCertificate } from '../certificate.ts';
import type { ControlClient } from '../control-client.ts';
import type { Endpoint } from '../load-connection.ts';
import type { FsyncPolicy } from '../programs.ts';

/** A peer without this feature skips the workload. */
export interface Feature {
  readonly name: string;
  isSupported(client: ControlClient): Promise<boolean>;
}

/** Extra server flags, and the endpoint that the timed connections use. */
export interface Access {
  readonly flags?: readonly string[];
  readonly endpoint: Partial<Endpoint>;
}

export interface Conditions {
  readonly fsync?: { readonly own: FsyncPolicy; readonly peers: FsyncPolicy };
  readonly createAccess?: () => Promise<Access>;
  readonly requiredFeature?: Feature;
}

export const EVERYSEC: Conditions = { fsync: { own: 'everysec', peers: 'everysec' } };
export const ALWAYS_AGAINST_EVERYSEC: Conditions = { fsync: { own: 'always', peers: 'everysec' } };

export const RESP3: Conditions = { createAccess: async () => ({ endpoint: { handshake: ['HELLO', 3] } }) };

export const TLS: Conditions = {
  requiredFeature: {
    name: 'TLS',
    isSupported: async (client) => (await client.call<string[]>('CONFIG', 'GET', 'tls-port')).length > 0,
  },
  async createAccess() {
    const { certFile, keyFile, certificate } = getTemporaryCertificate();
    const port = await findFreePort();
    const files = ['--tls-cert-file', certFile, '--tls-key-file', keyFile];
    return {
      flags: ['--tls-port', String(port), '--tls-auth-clients', 'no', ...files],
      endpoint: { port, certificate },
    };
  },
};

/** Runs the workload as an ACL user with three key patterns, of which only the last matches the workload's keys. */
export const LIMITED_USER: Conditions = {
  createAccess: async () => ({
    flags: ['--user', 'worker', 'on', '>bench', '~orders:*', '%R~audit:*', '~s[0-9]*', '+@stream', '+@connection'],
    endpoint: { handshake: ['AUTH', 'worker', 'bench'] },
  }),
};

/** Creates the feature `name`, which a server supports if `command` succeeds on an empty database. */
function requireCommand(name: string, command: string): Conditions {
  const [commandName, ...args] = command.split(' ');
  const isSupported = (client: ControlClient) =>
    client.call(commandName, ...args).then(
      () => true,
      (error: Error) => (error instanceof ReplyError ? false : Promise.reject(error)),
    );
  return { requiredFeature: { name, isSupported } };
}

export const HAS_IDMP = requireCommand('IDMP', 'XADD probe IDMP producer token * field value');
export const HAS_XACKDEL = requireCommand('XACKDEL', 'XACKDEL probe group IDS 1 1-0');
