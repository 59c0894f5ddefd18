// The entry point of the thread that `encoder-thread.ts` starts.
import { parentPort } from 'node:worker_threads';
import { encodeCompactedSegment } from '../../log/compacted/layout.ts';
import type { EncoderRequest } from './encoder-thread.ts';

parentPort?.on('message', (request: EncoderRequest) => {
  const file = encodeCompactedSegment({ ...request, streamDirectory: Array.from(request.streamDirectory) });
  // Frees the memory now, instead of at a later garbage collection.
  request.payloads.buffer.transfer(0);
  parentPort?.postMessage(file, [file.buffer as ArrayBuffer]);
});
