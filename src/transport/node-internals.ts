// This module contains all uses of undocumented Node behavior.
import { writeSync } from 'node:fs';
import type { Server } from 'node:http';
import { Socket } from 'node:net';
import type { ByteBuffer } from '../base/byte-buffer.ts';

/** Writes a prefix of `chunk` without blocking, and returns its length. The socket's write queue must be empty. */
export type DirectWrite = (chunk: ByteBuffer) => number;

type SocketInternals = { _handle?: { fd?: number } | null };

/** Returns true if this Node version has the internals that `adoptSocket` uses. */
export function canAdoptSockets(): boolean {
  let usesBuffer = false;
  const handle = { useUserBuffer: () => (usesBuffer = true), readStart: () => 0 };
  try {
    const socket = new Socket({ handle: handle as never, onread: { buffer: Buffer.alloc(1), callback: () => true } });
    return usesBuffer && (socket as SocketInternals)._handle === handle;
  } catch {
    return false;
  }
}

/**
 * Moves the handle of `accepted` to a new socket that reads into `input`. A new socket is needed because only the
 * `Socket` constructor accepts `onread`, which avoids an allocation per read. `writeDirectly` avoids the native objects
 * that `socket.write` allocates per call.
 */
export function adoptSocket(
  accepted: Socket,
  input: ByteBuffer,
  onInput: () => void,
): { socket: Socket; writeDirectly: DirectWrite } {
  const handle = (accepted as SocketInternals)._handle;
  const descriptor = handle?.fd ?? -1;
  (accepted as SocketInternals)._handle = null;
  accepted.destroy();
  const onRead = (length: number): boolean => {
    input.length = length;
    onInput();
    return true;
  };
  const onread = { buffer: input.bytes, callback: onRead };
  const socket = new Socket({ handle: handle as never, allowHalfOpen: true, onread });
  const writeDirectly: DirectWrite = (chunk) => {
    // A destroyed socket's descriptor may have been reused.
    if (descriptor < 0 || socket.destroyed) return 0;
    try {
      return writeSync(descriptor, chunk.bytes, 0, chunk.length);
    } catch {
      // The caller falls back to `socket.write`, which handles EAGAIN and reports other errors.
      return 0;
    }
  };
  return { socket, writeDirectly };
}

/**
 * Emits `listening` on `server`, which never listens, because Node enforces `headersTimeout` and `requestTimeout` only
 * after that event.
 */
export function enableHttpTimeouts(server: Server): void {
  server.emit('listening');
}
