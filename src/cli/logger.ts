import { appendFileSync } from 'node:fs';
import pino, { type DestinationStream } from 'pino';
import { getErrorMessage } from '../base/errors.ts';
import type { Settings } from '../config/settings.ts';
import { type AdjustableLogger, PINO_LEVELS } from '../server/reconfigure.ts';

const LOG_FILE_MODE = 0o640;

export async function createLogger({ loglevel, logfile }: Settings): Promise<AdjustableLogger> {
  const output = await openStandardOutput();
  return pino<never>({ level: PINO_LEVELS[loglevel] }, logfile ? createFileDestination(logfile, output) : output);
}

/**
 * Opens stdout for logging: formatted text on a terminal, and JSON otherwise. Writes are synchronous, so no line is
 * lost at exit.
 */
async function openStandardOutput(): Promise<DestinationStream> {
  const output = createLossyStandardOutput();
  if (!process.stdout.isTTY) return output;
  const { prettyFactory } = await import('pino-pretty');
  const formatLine = prettyFactory({ singleLine: true, ignore: 'pid,hostname', translateTime: 'SYS:HH:MM:ss' });
  return { write: (line) => output.write(formatLine(line)) };
}

/** Drops a line that cannot be written, since a full disk or a closed terminal must not stop the daemon. */
function createLossyStandardOutput(): DestinationStream {
  // A pino destination buffers every failed line without limit, so the destination is replaced after each failure.
  let destination: DestinationStream | undefined;
  let separator = '';
  const discardDestination = (): void => {
    destination = undefined;
    // The failed line may be partly written, so the next line starts with a newline.
    separator = '\n';
  };
  return {
    write(line) {
      const text = separator + line;
      separator = '';
      destination ??= pino.destination({ sync: true }).on('error', discardDestination);
      destination.write(text);
    },
  };
}

/**
 * Returns a destination that reopens `path` for each line, so log rotation needs no signal. A line that cannot be
 * written goes to `fallback`.
 */
function createFileDestination(path: string, fallback: DestinationStream): DestinationStream {
  let isFailing = false;
  return {
    write(line) {
      try {
        appendFileSync(path, line, { mode: LOG_FILE_MODE });
        isFailing = false;
      } catch (error) {
        if (!isFailing)
          pino({}, fallback).warn(
            { cause: getErrorMessage(error) },
            'cannot write to logfile; logging to standard output',
          );
        isFailing = true;
        fallback.write(line);
      }
    },
  };
}
