// The settings table, which defines the file directives, flags, environment variables, --help, CONFIG and
// docs/settings.md.
import { DEFAULT_LIMITS, KIB, type Limits, MIB } from '../base/limits.ts';
import { computeMachineLimits, getMaxCacheBytes } from './machine.ts';
import {
  ADDRESSES,
  ARCHIVE_URL,
  CIPHERS,
  createEnumKind,
  createIntegerKind,
  createListKind,
  createSizeKind,
  createSizeOrZeroKind,
  DIRECTORY,
  ENDPOINT,
  FILE_MODE,
  InvalidValueError,
  ORIGINS,
  PASSWORD,
  PATH,
  SWITCH,
  type ValueKind,
  YES_OR_NO,
} from './values.ts';

export interface Setting<T> {
  readonly kind: ValueKind<T>;
  readonly defaultText: string;
  /** Shown instead of `defaultText` when the default depends on the machine or on other settings. */
  readonly defaultDescription?: string;
  readonly description: string;
  /** True if CONFIG SET can change the setting. */
  readonly isLive?: boolean;
}

export const MACHINE_LIMITS = computeMachineLimits();

/** The upper bound of the entry size limit, because a client's buffers must hold two copies of an entry. */
export const MAX_ENTRY_BYTES = DEFAULT_LIMITS.clientBufferBytes / 2;

const DEFAULT_PORT = 6379;
const DEFAULT_HTTP_PORT = 7379;
const PORT = createIntegerKind('port', 0, 65_535);
const TLS_VERSIONS = createListKind('version', createEnumKind(['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3']));
const MODERN_TLS = 'TLSv1.2 TLSv1.3';
const INT32_MAX = 2 ** 31 - 1;
const SECONDS = createIntegerKind('seconds', 0, INT32_MAX);
const QUOTA = createSizeOrZeroKind(MIB);
const CLIENT_AUTH = createEnumKind(['no', 'yes', 'optional']);
const CACHE_SIZE: ValueKind<number> = {
  placeholder: 'size',
  parse(text) {
    const bytes = createSizeKind(MIB).parse(text);
    if (bytes <= getMaxCacheBytes()) return bytes;
    throw new InvalidValueError(`argument must be at most ${getMaxCacheBytes()}, about half of the system memory`);
  },
};

export function describeSetting({ kind, description }: Setting<unknown>): string {
  return kind.choices ? `${description}: ${kind.choices.map((choice) => `\`${choice}\``).join(', ')}` : description;
}

function defineStaticSetting<T>(kind: ValueKind<T>, defaultValue: string | number, description: string): Setting<T> {
  return { kind, defaultText: String(defaultValue), description };
}

function defineLiveSetting<T>(kind: ValueKind<T>, defaultValue: string | number, description: string): Setting<T> {
  return { ...defineStaticSetting(kind, defaultValue, description), isLive: true };
}

const NETWORK = {
  port: defineStaticSetting(PORT, DEFAULT_PORT, 'TCP port; 0 for none'),
  bind: defineStaticSetting(
    ADDRESSES,
    '127.0.0.1',
    'Addresses for `port`, `tls-port` and `http-port`. `*` is all of IPv4, and `::*` all of IPv6. One that starts with `-` is skipped if the machine lacks it',
  ),
  unixsocket: defineStaticSetting(PATH, '', 'Unix socket to listen on'),
  unixsocketperm: defineStaticSetting(FILE_MODE, '700', "The socket's permissions, in octal"),
  'tcp-backlog': defineStaticSetting(createIntegerKind('count', 0, INT32_MAX), 4096, 'Length of the accept queue'),
  'tcp-keepalive': defineLiveSetting(
    SECONDS,
    300,
    'Idle time before TCP keepalive probes, for new connections; 0 disables them',
  ),
  timeout: defineLiveSetting(
    SECONDS,
    DEFAULT_LIMITS.idleClientSeconds,
    'Idle time after which a client is closed, unless it is blocked or subscribed; 0 for never',
  ),
};

const HTTP = {
  'http-port': {
    ...defineStaticSetting<number | undefined>(
      { placeholder: 'port', parse: (text) => (text ? PORT.parse(text) : undefined) },
      '',
      'Port of the HTTP API and the console; 0 for none. With `tls-port`, it serves HTTPS',
    ),
    defaultDescription: `${DEFAULT_HTTP_PORT} while RESP is on ${DEFAULT_PORT}, and otherwise none`,
  },
  'http-allow-origin': defineStaticSetting(
    ORIGINS,
    '',
    'Origins whose web pages may use the API, such as `https://app.example`',
  ),
  'http-max-body': {
    ...defineLiveSetting(
      createSizeKind(KIB, MAX_ENTRY_BYTES),
      MACHINE_LIMITS.httpBodyBytes,
      'Maximum size of a request body',
    ),
    defaultDescription: '8mb, or less on a small machine',
  },
};

const ACCESS = {
  requirepass: defineLiveSetting(PASSWORD, '', "The default user's password"),
  aclfile: defineStaticSetting(PATH, '', 'File of `user` lines, read at startup'),
  'protected-mode': defineLiveSetting(
    YES_OR_NO,
    'yes',
    'Refuse to listen beyond loopback while the default user needs no password',
  ),
};

const TLS = {
  'tls-port': defineStaticSetting(PORT, 0, 'TLS port; 0 for none'),
  'tls-cert-file': defineLiveSetting(PATH, '', "The server's certificate and its chain, in PEM"),
  'tls-key-file': defineLiveSetting(PATH, '', 'Its private key, in PEM'),
  'tls-key-file-pass': defineLiveSetting(PASSWORD, '', "The key's passphrase"),
  'tls-auth-clients': defineStaticSetting(CLIENT_AUTH, 'yes', 'Whether clients must present a certificate'),
  'tls-ca-cert-file': defineLiveSetting(PATH, '', 'CA certificates for verifying clients, in PEM'),
  'tls-ca-cert-dir': defineLiveSetting(PATH, '', 'A directory of CA certificates'),
  'tls-protocols': defineLiveSetting(
    { ...TLS_VERSIONS, parse: (text) => TLS_VERSIONS.parse(text || MODERN_TLS) },
    MODERN_TLS,
    'Versions to accept; the default if empty',
  ),
  'tls-ciphers': defineLiveSetting(CIPHERS, '', "OpenSSL cipher list for TLS 1.2; Node's if empty"),
  'tls-ciphersuites': defineLiveSetting(CIPHERS, '', "Cipher suites for TLS 1.3; Node's if empty"),
  'tls-prefer-server-ciphers': defineLiveSetting(YES_OR_NO, 'no', "Choose a cipher in the server's order"),
  'tls-dh-params-file': defineLiveSetting(PATH, '', 'Parameters for DHE ciphers, in PEM'),
  'tls-session-caching': defineLiveSetting(YES_OR_NO, 'yes', 'Let clients resume sessions'),
};

const STORAGE = {
  dir: defineStaticSetting(DIRECTORY, './data', 'The data directory. Created with mode 700 if missing'),
  appendfsync: defineLiveSetting(createEnumKind(['everysec', 'always', 'no']), 'always', 'When the log is synced'),
  'max-disk': defineStaticSetting(QUOTA, 0, 'Maximum size of the data directory; 0 for the whole disk'),
  'cache-size': {
    ...defineStaticSetting(
      CACHE_SIZE,
      MACHINE_LIMITS.cacheBytes,
      'Maximum memory for cached entries, in addition to `maxmemory`. Allocated as it fills; at most half of the memory',
    ),
    defaultDescription: '64mb, or less on a small machine',
  },
  'compaction-delay': defineLiveSetting(
    SECONDS,
    DEFAULT_LIMITS.compactionDelayMs / 1000,
    'Age at which entries are grouped by stream and compressed. Entries that are deleted sooner are never rewritten',
  ),
  'stream-idmp-duration': defineLiveSetting(
    createIntegerKind('seconds', 1, 86_400),
    DEFAULT_LIMITS.idempotencySeconds,
    'How long a stream keeps the idempotency key of an `IDMP` add, unless `XCFGSET` overrides it',
  ),
  'stream-idmp-maxsize': defineLiveSetting(
    createIntegerKind('count', 1, 10_000),
    DEFAULT_LIMITS.idempotentAddsPerProducer,
    'Maximum number of idempotency keys per producer',
  ),
};

const ARCHIVE = {
  archive: defineStaticSetting(
    ARCHIVE_URL,
    '',
    'Object store location for the log and snapshots: `s3://bucket/prefix`',
  ),
  'archive-endpoint': defineStaticSetting(ENDPOINT, '', "The object store's URL, unless it is Amazon S3"),
  'archive-grace': defineLiveSetting(
    createIntegerKind('seconds', 1, INT32_MAX),
    DEFAULT_LIMITS.archiveGraceMs / 1000,
    'Grace period before an unreferenced object is deleted',
  ),
  'local-max': defineStaticSetting(
    QUOTA,
    0,
    'Like `max-disk`, but evicts archived segments to free space; 0 disables eviction',
  ),
  standby: defineStaticSetting(SWITCH, 'no', 'Follow the archive and serve reads, until promoted'),
};

const LIMITS = {
  maxmemory: {
    ...defineLiveSetting(
      { ...createSizeKind(0), format: (bytes) => String(resolveMaxMemory(bytes)) },
      0,
      'Maximum memory for keys, the index and pending entries; 0 for the default',
    ),
    defaultDescription: 'about a quarter of the memory',
  },
  maxclients: defineLiveSetting(
    createIntegerKind('count', 1, 2 ** 32 - 1),
    DEFAULT_LIMITS.clients,
    'Maximum number of clients. Lowered, with a warning, to fit `ulimit -n`',
  ),
  'proto-max-bulk-len': {
    ...defineLiveSetting(
      createSizeKind(KIB),
      MACHINE_LIMITS.entryBytes,
      'Maximum size of an argument or an entry. Lowered, with a warning, to `256mb`',
    ),
    defaultDescription: '64mb, or less on a small machine',
  },
};

const PROCESS = {
  loglevel: defineLiveSetting(
    createEnumKind(['debug', 'verbose', 'notice', 'warning', 'nothing'], {
      error: 'error',
      info: 'notice',
      warn: 'warning',
      silent: 'nothing',
    }),
    'notice',
    'Log level',
  ),
  logfile: defineStaticSetting(PATH, '', 'Log file, instead of standard output'),
  'slowlog-log-slower-than': defineLiveSetting(
    createIntegerKind('micros', -1, Number.MAX_SAFE_INTEGER),
    DEFAULT_LIMITS.slowCommandMicroseconds,
    'A command that takes longer is listed by `SLOWLOG`; -1 for none',
  ),
  'slowlog-max-len': defineLiveSetting(
    createIntegerKind('count', 0, Number.MAX_SAFE_INTEGER),
    DEFAULT_LIMITS.slowLogEntries,
    'Maximum length of the slow log',
  ),
  pidfile: defineStaticSetting(PATH, '', 'File that holds the process ID while the daemon serves'),
  supervised: defineStaticSetting(
    createEnumKind(['no', 'systemd', 'auto'], { upstart: 'no' }),
    'auto',
    'Whether to notify systemd, if `NOTIFY_SOCKET` is set, when the daemon is ready',
  ),
};

export const SETTING_GROUPS: Readonly<Record<string, Readonly<Record<string, Setting<unknown>>>>> = {
  Network: NETWORK,
  HTTP,
  Access: ACCESS,
  TLS,
  Storage: STORAGE,
  Archive: ARCHIVE,
  Limits: LIMITS,
  Process: PROCESS,
};

/** Directives that accumulate instead of overriding each other. */
export const REPEATABLE = {
  user: { placeholder: 'name rule...', description: "A user and what it may do, in Redis's ACL rules" },
  retain: {
    placeholder: 'pattern option...',
    description: 'Default `MR.RETAIN` options for each new stream whose key matches',
  },
  policy: {
    placeholder: 'pattern pattern option...',
    description: 'Default `MR.POLICY` options for each new group whose key and name match',
  },
  'rename-command': {
    placeholder: 'command name',
    description: 'Rename a command, or remove it with an empty name',
  },
  include: { placeholder: 'path', description: 'A configuration file to read at this position' },
};

const TABLE = { ...NETWORK, ...HTTP, ...ACCESS, ...TLS, ...STORAGE, ...ARCHIVE, ...LIMITS, ...PROCESS };

export type SettingName = keyof typeof TABLE;
export type Settings = { readonly [Name in SettingName]: ReturnType<(typeof TABLE)[Name]['kind']['parse']> };

export const SETTINGS: ReadonlyMap<string, Setting<unknown>> = new Map(Object.entries(TABLE));

export function createDefaultSettings(): Settings {
  const values = [...SETTINGS].map(([name, { kind, defaultText }]) => [name, kind.parse(defaultText)]);
  return Object.fromEntries(values) as Settings;
}

/**
 * Returns `http-port` if set. Otherwise returns `DEFAULT_HTTP_PORT` only if RESP uses `DEFAULT_PORT`, and else 0
 * (disabled), so that several daemons on a host do not conflict.
 */
export function resolveHttpPort(settings: Settings): number {
  const isOnDefaultPort = settings.port === DEFAULT_PORT || settings['tls-port'] === DEFAULT_PORT;
  return settings['http-port'] ?? (isOnDefaultPort ? DEFAULT_HTTP_PORT : 0);
}

function resolveMaxMemory(configuredBytes: number): number {
  return configuredBytes || MACHINE_LIMITS.maxMemoryBytes;
}

export function getConfiguredLimits(settings: Settings): Partial<Limits> {
  return {
    maxMemoryBytes: resolveMaxMemory(settings.maxmemory),
    configuredMaxMemoryBytes: settings.maxmemory,
    maxDiskBytes: settings['max-disk'] || Number.POSITIVE_INFINITY,
    localMaxBytes: settings['local-max'] || Number.POSITIVE_INFINITY,
    cacheBytes: settings['cache-size'],
    compactionDelayMs: 1000 * settings['compaction-delay'],
    archiveGraceMs: 1000 * settings['archive-grace'],
    clients: settings.maxclients,
    entryBytes: settings['proto-max-bulk-len'],
    httpBodyBytes: settings['http-max-body'],
    idleClientSeconds: settings.timeout,
    slowCommandMicroseconds: settings['slowlog-log-slower-than'],
    slowLogEntries: settings['slowlog-max-len'],
    idempotencySeconds: settings['stream-idmp-duration'],
    idempotentAddsPerProducer: settings['stream-idmp-maxsize'],
  };
}
