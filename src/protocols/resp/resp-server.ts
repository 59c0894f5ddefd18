import type { Socket } from 'node:net';
import { ByteBuffer } from '../../base/byte-buffer.ts';
import { KIB } from '../../base/limits.ts';
import type { ProtocolServer } from '../../transport/listeners.ts';
import { adoptSocket, canAdoptSockets } from '../../transport/node-internals.ts';
import { formatErrorLine } from '../../transport/resp-encoder.ts';
import type { TransportContext } from '../../transport/transport-context.ts';
import { Connection } from './connection.ts';

/** All sockets share this read buffer, because each connection consumes or copies the bytes before the next read. */
const input = new ByteBuffer(64 * KIB);

export function createRespServer(context: TransportContext): ProtocolServer {
  const acceptStream = (socket: Socket): void => {
    const connection = new Connection(socket, context);
    socket.allowHalfOpen = true;
    socket.on('data', (chunk: Buffer) => {
      for (let offset = 0; offset < chunk.length; offset += input.capacity) {
        input.length = chunk.copy(input.bytes, 0, offset);
        connection.receiveChunk(input);
      }
    });
    socket.resume();
  };
  const acceptHandle = (accepted: Socket): void => {
    const { socket, writeDirectly } = adoptSocket(accepted, input, () => connection.receiveChunk(input));
    const connection = new Connection(socket, context, writeDirectly);
  };
  return {
    scheme: 'redis',
    rejectionMessage: formatErrorLine('ERR max number of clients reached'),
    acceptPlainSocket: canAdoptSockets() ? acceptHandle : acceptStream,
    acceptTlsSocket: acceptStream,
  };
}
