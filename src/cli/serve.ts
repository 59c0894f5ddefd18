import { getErrorMessage } from '../base/errors.ts';
import type { Configuration } from '../config/configuration.ts';
import { type ListeningServer, startServer } from '../server/start-server.ts';
import { collectRecoveryGarbage, growHeapDuringRecovery } from './heap.ts';
import { trimMemoryWhenIdle } from './idle-trim.ts';
import { createLogger } from './logger.ts';
import { rejectRedisData } from './redis-data.ts';
import { notifySystemd, writePidfile } from './supervision.ts';

/** Runs a server in this process until SIGTERM, SIGINT or SHUTDOWN. */
export async function runDaemon(configuration: Configuration, version: string): Promise<void> {
  const { settings } = configuration;
  const { promise: stopped, resolve: stop } = Promise.withResolvers<string>();
  let server: ListeningServer | undefined;
  for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, stop);
  process.on('SIGHUP', () => server?.reloadCertificates());
  rejectRedisData(configuration);
  const logger = await createLogger(settings);
  server = await startServer(configuration, {
    version,
    logger,
    shutDown: () => stop('SHUTDOWN'),
    onFailure(error) {
      logger.error({ cause: getErrorMessage(error) }, 'the log could not be written or synced, so the daemon stops');
      process.exit(1);
    },
    async superviseRecovery(recovery) {
      // With an archive, recovery can block on the object store, so a stop signal aborts it. Recovery is crash-safe at
      // every step.
      const outcome = settings.archive ? Promise.race([recovery, stopped]) : recovery;
      const result = await growHeapDuringRecovery(outcome, stopped, configuration);
      if (typeof result === 'string') {
        logger.info({ cause: result }, 'stopped before it was ready');
        process.exit(0);
      }
      collectRecoveryGarbage();
      return result;
    },
  });
  const removePidfile = await writePidfile(settings, logger);
  await notifySystemd(settings, logger);
  trimMemoryWhenIdle();

  logger.info({ cause: await stopped }, 'stopping');
  await server.close();
  await removePidfile();
  logger.info('stopped, with everything synced');
}
