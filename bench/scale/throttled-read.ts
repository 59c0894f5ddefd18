import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatCommand } from '../../src/client/encoder.ts';
import { LOOPBACK } from '../../src/client/loopback.ts';
import { ID_DEPTH, ReplyScanner } from '../scanner.ts';

const STALL_MS = 60_000;

/** Reads all of `key` with one XRANGE, consuming the reply at no more than `bytesPerSecond`. */
export async function readThrottledRange(
  port: number,
  key: string,
  bytesPerSecond: number,
): Promise<{ bytes: number; entries: number }> {
  const socket = connect({ host: LOOPBACK, port, timeout: STALL_MS });
  socket.on('timeout', () => socket.destroy(new Error(`XRANGE sent nothing for ${STALL_MS / 1000} s`)));
  socket.write(formatCommand(['XRANGE', key, '-', '+']));
  const scanner = new ReplyScanner(ID_DEPTH.XRANGE);
  let bytes = 0;
  let startMs: number | undefined;
  for await (const chunk of socket as AsyncIterable<Buffer>) {
    startMs ??= performance.now();
    scanner.scan(chunk, chunk.length);
    bytes += chunk.length;
    if (scanner.replies > 0) return { bytes, entries: scanner.ids };
    const aheadMs = startMs + (bytes / bytesPerSecond) * 1000 - performance.now();
    if (aheadMs > 0) await sleep(aheadMs);
  }
  throw new Error(`the server closed the connection ${bytes} bytes into its reply to XRANGE`);
}
