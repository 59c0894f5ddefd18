/**
 * Sends XADDs on a fixed schedule without waiting for replies. Runs in a worker thread, because only Atomics.wait has
 * sub-millisecond resolution.
 */
import { once } from 'node:events';
import { connect } from 'node:net';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import { ID_DEPTH, ReplyScanner } from '../scanner.ts';
import { getMonotonicMs, type PacerJob } from './pacer.ts';

const { host, port, commands, intervalMs }: PacerJob = workerData;
const sleepCell = new Int32Array(new SharedArrayBuffer(4));
const scanner = new ReplyScanner(ID_DEPTH.XADD);
const encoded = commands.map((command) => Buffer.from(command, 'latin1'));

const socket = connect({ host, port, noDelay: true });
socket.on('data', (chunk: Buffer) => scanner.scan(chunk, chunk.length));
socket.on('end', () => socket.destroy(new Error('the server closed the connection')));
await once(socket, 'connect');

parentPort?.once('message', async (startMs: number) => {
  for (const [index, bytes] of encoded.entries()) {
    Atomics.wait(sleepCell, 0, 0, startMs + index * intervalMs - getMonotonicMs());
    socket.write(bytes);
    await yieldToEventLoop();
  }
  while (scanner.replies < encoded.length) await once(socket, 'data');
  parentPort?.postMessage(scanner.ids);
});
parentPort?.postMessage('connected');
