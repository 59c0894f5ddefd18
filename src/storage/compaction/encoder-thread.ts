import { once } from 'node:events';
import { constants } from 'node:os';
import { extname } from 'node:path';
import { Worker } from 'node:worker_threads';
import { createSystemError, getErrorMessage } from '../../base/errors.ts';
import type { SegmentContents, SegmentEncoder } from '../../log/compacted/layout.ts';

/** The worker thread is terminated after this idle time. It holds about 15 MB, and takes about 30 ms to restart. */
const IDLE_TIMEOUT_MS = 2000;
/** The build emits the worker beside the module that contains this file. */
const WORKER_URL = new URL(`./encoder-worker${extname(import.meta.url)}`, import.meta.url);

/** Cloning an ordinary array of a million numbers would block the event loop for 100 ms, so a typed array is sent. */
export type EncoderRequest = Omit<SegmentContents, 'streamDirectory'> & { readonly streamDirectory: Float64Array };

/** Returns an encoder that compresses on a worker thread, one segment at a time. The thread exists only while in use. */
export function createThreadedEncoder(): SegmentEncoder {
  let worker: Worker | undefined;
  let idleTimer: NodeJS.Timeout | undefined;
  const stopWorker = (): void => {
    void worker?.terminate();
    worker = undefined;
  };
  return async (contents) => {
    clearTimeout(idleTimer);
    try {
      worker ??= new Worker(WORKER_URL);
      worker.ref();
      const streamDirectory = new Float64Array(contents.streamDirectory);
      const request: EncoderRequest = { ...contents, streamDirectory };
      worker.postMessage(request, [contents.payloads.buffer, streamDirectory.buffer]);
      const [file] = await once(worker, 'message');
      worker.unref();
      idleTimer = setTimeout(stopWorker, IDLE_TIMEOUT_MS).unref();
      return file;
    } catch (error) {
      stopWorker();
      // Throws a system error so that the compaction job retries: a worker fails for lack of memory or file
      // descriptors.
      throw createSystemError(constants.errno.EAGAIN, `the compaction thread failed: ${getErrorMessage(error)}`);
    }
  };
}
