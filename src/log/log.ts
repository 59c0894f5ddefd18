import { isDiskFull } from '../base/errors.ts';
import { CorruptPages } from './corrupt-pages.ts';
import { InlineReadPolicy } from './inline-read-policy.ts';
import { LogReader } from './log-reader.ts';
import { LogTail } from './log-tail.ts';
import { LogWriter } from './log-writer.ts';
import type { LogOptions } from './options.ts';
import { PageCache } from './page-cache.ts';
import { Pins } from './pins.ts';
import type { Segments } from './segments.ts';

/** The share of `cacheBytes` for block tables. The page cache has the rest. */
const BLOCK_TABLE_FRACTION = 1 / 16;

/** One log holds all keys, so one sync commits them all. Effects are opaque bytes at this layer. */
export interface Log {
  readonly segments: Segments;
  readonly cache: PageCache;
  readonly writer: LogWriter;
  readonly reader: LogReader;
  readonly corruption: CorruptPages;
  readonly pins: Pins;
  /** The size of the torn write that recovery truncated. */
  readonly truncatedBytes: number;
}

/** Creates the components of a log over `segments`. The caller must call `writer.start`. */
export function createLog(segments: Segments, truncatedBytes: number, options: LogOptions): Log {
  segments.blockTables.maxBytes = options.limits.cacheBytes * BLOCK_TABLE_FRACTION;
  const cache = new PageCache(options.limits.cacheBytes - segments.blockTables.maxBytes);
  const tail = new LogTail(segments, cache, options);
  const corruption = new CorruptPages(segments, options.logger);
  const reader = new LogReader(segments, cache, corruption, tail, new InlineReadPolicy(options.clock, options.limits));
  const writer = new LogWriter(tail, options);
  const { bitErrors } = segments;
  bitErrors.subscribe({
    onAdded: () => void bitErrors.flush(options.logger).catch(writer.handleFailure),
    onRewriteFailed(fileName, error) {
      // A failed sync may have lost other unsynced pages of the same file.
      if (fileName === writer.activeSegment?.name && !isDiskFull(error)) writer.handleFailure(error);
    },
  });
  return { segments, cache, reader, writer, corruption, pins: new Pins(), truncatedBytes };
}

export async function closeLog({ writer, segments }: Log): Promise<void> {
  await segments.bitErrors.stop();
  await writer.close();
  await segments.close();
}
