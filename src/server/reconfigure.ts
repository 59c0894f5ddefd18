import type { BindAddress } from '../base/bind-address.ts';
import { getErrorMessage, OperatorError } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import type { ProcessLimits } from '../config/machine.ts';
import { getConfiguredLimits, MAX_ENTRY_BYTES, type SettingName, type Settings } from '../config/settings.ts';
import { loadTlsOptions } from '../config/tls.ts';
import type { Users } from '../execution/access/users.ts';
import type { FsyncPolicy } from '../log/options.ts';
import type { Storage } from '../storage/storage.ts';
import type { Listeners } from '../transport/listeners.ts';
import { checkProtectedMode } from './access.ts';

const FSYNC_POLICY_WARNINGS: Partial<Record<FsyncPolicy, string>> = {
  everysec:
    'appendfsync is everysec: a power failure or a kernel crash can lose about the last second of acknowledged writes',
  no: 'appendfsync is no: a power failure or a kernel crash can lose every acknowledged write in the page cache',
};

export const PINO_LEVELS = {
  debug: 'trace',
  verbose: 'debug',
  notice: 'info',
  warning: 'warn',
  error: 'error',
  nothing: 'silent',
} as const;

export type AdjustableLogger = Logger & { level: string };

/** The components that CONFIG SET affects. */
interface Reconfigurable {
  readonly storage: Storage;
  readonly users: Users;
  readonly listeners: Pick<Listeners, 'keepAliveSeconds' | 'reloadTls'>;
  readonly logger: AdjustableLogger;
  readonly addresses: readonly BindAddress[];
  readonly processLimits: ProcessLimits;
}

/** Applies the settings `next` for CONFIG SET. Validates all of them before it changes any component. */
export function applySettings(components: Reconfigurable, next: Settings, changed: readonly SettingName[]): void {
  const { storage, users, listeners, logger, addresses } = components;
  const { maxClients, maxMemoryBytes } = components.processLimits;
  const isNewPassword = changed.includes('requirepass');
  const isPasswordless = isNewPassword ? users.default.isEnabled && !next.requirepass : users.isDefaultPasswordless;
  checkProtectedMode(next, addresses, isPasswordless);
  if (next.maxclients > maxClients) {
    throw new OperatorError(
      `The operating system is not able to handle the specified number of clients, try with ${maxClients}`,
    );
  }
  if (next.maxmemory > maxMemoryBytes) {
    throw new OperatorError(
      `this process can hold a maxmemory of at most ${maxMemoryBytes} bytes. Set a larger one at startup`,
    );
  }
  if (next['proto-max-bulk-len'] > MAX_ENTRY_BYTES) {
    throw new OperatorError(`proto-max-bulk-len can be at most ${MAX_ENTRY_BYTES}`);
  }
  const tls = next['tls-port'] && changed.some((name) => name.startsWith('tls-')) ? loadTlsOptions(next) : undefined;

  if (tls) listeners.reloadTls(tls);
  if (isNewPassword) users.setDefaultPassword(next.requirepass);
  listeners.keepAliveSeconds = next['tcp-keepalive'];
  Object.assign(storage.limits, getConfiguredLimits(next));
  storage.capacity.invalidateCredit();
  logger.level = PINO_LEVELS[next.loglevel];
  logger.info({ names: changed }, 'changed settings');
  if (storage.log.writer.policy === next.appendfsync) return;
  storage.log.writer.policy = next.appendfsync;
  warnAboutFsyncPolicy(next.appendfsync, logger);
}

/** Reloads the TLS files that `settings` names. On failure, the current certificates stay in use. */
export function reloadCertificates(settings: Settings, listeners: Reconfigurable['listeners'], logger: Logger): void {
  if (!settings['tls-port']) return;
  try {
    listeners.reloadTls(loadTlsOptions(settings));
    logger.info('reloaded the TLS certificates');
  } catch (error) {
    logger.error({ cause: getErrorMessage(error) }, 'could not reload the TLS files; keeping the previous ones');
  }
}

export function warnAboutFsyncPolicy(policy: FsyncPolicy, logger: Logger): void {
  const warning = FSYNC_POLICY_WARNINGS[policy];
  if (warning) logger.warn(warning);
}
