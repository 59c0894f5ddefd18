// Builds a listening server from a configuration. Process state, such as signals, the heap limit and the exit code,
// belongs to the caller.
import { randomBytes } from 'node:crypto';
import { connectToObjectStore } from '../archive/connect.ts';
import { systemClock } from '../base/clock.ts';
import type { Configuration } from '../config/configuration.ts';
import { computeProcessLimits } from '../config/machine.ts';
import { getConfiguredLimits, MACHINE_LIMITS, MAX_ENTRY_BYTES, resolveHttpPort } from '../config/settings.ts';
import { RealDisk } from '../disk/real-disk.ts';
import { HttpServer } from '../protocols/http/http-server.ts';
import { createRespServer } from '../protocols/resp/resp-server.ts';
import { createThreadedEncoder } from '../storage/compaction/encoder-thread.ts';
import { isLoopback } from '../transport/addresses.ts';
import { Listeners } from '../transport/listeners.ts';
import { checkProtectedMode, createConfiguredUsers } from './access.ts';
import { createServer, type Server } from './create-server.ts';
import { parseDefaultRules } from './default-rules.ts';
import { openListeners, resolveEndpoints } from './endpoints.ts';
import { type AdjustableLogger, applySettings, reloadCertificates, warnAboutFsyncPolicy } from './reconfigure.ts';
import { createRenamedTable } from './renamed-commands.ts';
import { RunningSettings } from './running-settings.ts';

/** The dependencies on the host process. */
export interface ServerHost {
  readonly version: string;
  readonly logger: AdjustableLogger;
  /** Called when a log write or sync fails. The server must not be used afterwards. */
  onFailure(error: unknown): void;
  /** Called by the SHUTDOWN command. */
  shutDown(): void;
  /** Wraps recovery, which runs before any listener opens. A rejection aborts the start. */
  superviseRecovery?(recovery: Promise<Server>): Promise<Server>;
}

export interface ListeningServer {
  reloadCertificates(): void;
  /** Closes the listeners and clients, syncs the log, and unlocks the data directory. */
  close(): Promise<void>;
}

/**
 * Validates all of `configuration` before opening the data directory. A failed start closes the listeners and the
 * storage, and unlocks the data directory, before the promise rejects.
 */
export async function startServer(configuration: Configuration, host: ServerHost): Promise<ListeningServer> {
  const { version, logger, onFailure, shutDown } = host;
  const processLimits = computeProcessLimits();
  const settings = { ...configuration.settings };
  const users = createConfiguredUsers(configuration);
  const table = createRenamedTable(configuration);
  const defaults = parseDefaultRules(configuration);
  const { addresses, tls } = await resolveEndpoints(settings);
  checkProtectedMode(settings, addresses, users.isDefaultPasswordless);

  logIgnoredDirectives(configuration, logger);
  for (const [name, field, max, reason] of [
    ['maxclients', 'maxclients', processLimits.maxClients, 'fit the limit on open files (ulimit -n)'],
    ['maxmemory', 'bytes', processLimits.maxMemoryBytes, 'fit the system memory and the heap limit'],
    ['proto-max-bulk-len', 'bytes', MAX_ENTRY_BYTES, 'the maximum entry size'],
  ] as const) {
    if (settings[name] <= max) continue;
    settings[name] = max;
    logger.warn({ [field]: max }, `lowered ${name} to ${reason}`);
  }

  const { appendfsync: policy, dir, archive: url, 'archive-endpoint': endpoint, standby: isStandby } = settings;
  const runningSettings = new RunningSettings(
    { ...settings, 'http-port': resolveHttpPort(settings) },
    (next, changed) => applySettings({ storage, users, listeners, logger, addresses, processLimits }, next, changed),
  );
  await using resources = new AsyncDisposableStack();
  const disk = await RealDisk.openExclusive(dir);
  resources.defer(() => disk.close());
  const recovery = createServer({
    disk,
    archive: url ? { url, endpoint, isStandby, objectStore: await connectToObjectStore({ url, endpoint }) } : undefined,
    policy,
    limits: { ...MACHINE_LIMITS, ...getConfiguredLimits(settings), openSegments: processLimits.openSegments },
    settings: runningSettings,
    clock: systemClock,
    randomBytes,
    encodeSegment: createThreadedEncoder(),
    logger,
    version,
    users,
    table,
    defaults,
    onFailure,
    shutDown,
  });
  // `superviseRecovery` may reject while recovery still writes to the directory, so the lock is held until recovery ends.
  resources.defer(async () => (await recovery.catch(() => undefined))?.close());
  const { storage, services, transport } = await (host.superviseRecovery?.(recovery) ?? recovery);
  resources.defer(() => transport.clients.close());

  const http = new HttpServer(transport, {
    allowedOrigins: settings['http-allow-origin'],
    isExposed: !addresses.every(isLoopback),
    isTls: tls !== undefined,
    consoleDirectory: new URL('../console/', import.meta.url),
  });
  const listeners: Listeners = new Listeners(services, logger, addresses, settings['tcp-backlog']);
  resources.defer(() => listeners.close());
  listeners.keepAliveSeconds = settings['tcp-keepalive'];
  await openListeners(listeners, { resp: createRespServer(transport), http }, settings, tls, logger);
  warnAboutFsyncPolicy(policy, logger);
  const keys = storage.store.keyspace.keyCount;
  const role = services.archive?.getStatus().role;
  logger.info({ version, listening: listeners.urls, dir, keys, role }, 'ready to accept connections');
  const openResources = resources.move();
  return {
    reloadCertificates: () => reloadCertificates(runningSettings.current, listeners, logger),
    close: () => openResources.disposeAsync(),
  };
}

/** Logs the names of ignored directives without their values, because a value may be a password. */
function logIgnoredDirectives({ ignoredDirectives, warnings }: Configuration, logger: AdjustableLogger): void {
  const names = [...ignoredDirectives.keys()].filter((name) => !warnings.some((warning) => warning.subject === name));
  if (names.length > 0) logger.info({ names }, 'ignored directives that have no effect here');
  for (const { subject, message } of warnings) logger.warn({ subject }, message);
}
