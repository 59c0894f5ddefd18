import { OperatorError } from '../base/errors.ts';

export interface Address {
  readonly role: 'source' | 'target' | 'standby';
  readonly host: string;
  readonly port: number;
  /** `host:port`, the only part of the URL that is safe to print. */
  readonly label: string;
  readonly isTls: boolean;
  readonly database: number | undefined;
  /** The arguments of AUTH as byte strings, or empty. */
  readonly credentials: readonly string[];
}

const DEFAULT_PORT = 6379;

/** A password in the URL `text` overrides `password`. Error messages omit `text`, which may contain a password. */
export function parseAddress(role: Address['role'], text: string, password = ''): Address {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const path = url && /^(?:\/(\d+)?)?$/.exec(url.pathname);
  if (!url || !path || !/^rediss?:$/.test(url.protocol) || !url.hostname || url.search || url.hash) {
    throw new OperatorError(
      `invalid ${role} URL: expected redis[s]://[[user]:password@]host[:port][/database], with any of :/?#@% in a password percent-encoded`,
    );
  }
  const port = Number(url.port || DEFAULT_PORT);
  const user = percentDecode(url.username);
  const secret = percentDecode(url.password) || Buffer.from(password).toString('latin1');
  return {
    role,
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port,
    label: `${url.hostname}:${port}`,
    isTls: url.protocol === 'rediss:',
    database: path[1] === undefined ? undefined : Number(path[1]),
    credentials: user ? [user, secret] : [secret].filter(Boolean),
  };
}

function percentDecode(text: string): string {
  return text.replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
}
