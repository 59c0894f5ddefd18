// Integration with process supervisors. A failure here is logged and is not fatal.
import { execFile } from 'node:child_process';
import { rm, writeFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { getErrorMessage } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import type { Settings } from '../config/settings.ts';

const NOTIFY_TIMEOUT_MS = 10_000;

/** Writes the process ID to `pidfile`. Returns a function that removes the file if it was written. */
export async function writePidfile({ pidfile }: Settings, logger: Logger): Promise<() => Promise<void>> {
  const isWritten =
    pidfile &&
    (await writeFile(pidfile, `${process.pid}\n`).then(
      () => true,
      createWarningHandler(logger, 'could not write the pidfile'),
    ));
  return async () => {
    if (isWritten)
      await rm(pidfile, { force: true }).catch(createWarningHandler(logger, 'could not remove the pidfile'));
  };
}

export async function notifySystemd({ supervised }: Settings, logger: Logger): Promise<void> {
  if (supervised === 'no' || !process.env.NOTIFY_SOCKET) return;
  // Runs `systemd-notify`, because systemd listens on a Unix datagram socket, which Node cannot open.
  await promisify(execFile)('systemd-notify', ['--ready'], { timeout: NOTIFY_TIMEOUT_MS }).catch(
    createWarningHandler(logger, 'could not notify systemd that the daemon is ready'),
  );
}

function createWarningHandler(logger: Logger, message: string): (error: unknown) => void {
  return (error) => logger.warn({ cause: getErrorMessage(error) }, message);
}
