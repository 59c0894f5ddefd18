import { addExtension, Packr } from 'msgpackr';
import { StreamId } from '../index/stream-id.ts';

const STREAM_ID_TYPE = 1;

addExtension({
  Class: StreamId,
  type: STREAM_ID_TYPE,
  pack(id: StreamId): Buffer {
    const bytes = Buffer.allocUnsafe(16);
    bytes.writeInt32BE(id.msHigh, 0);
    bytes.writeInt32BE(id.msLow, 4);
    bytes.writeInt32BE(id.seqHigh, 8);
    bytes.writeInt32BE(id.seqLow, 12);
    return bytes;
  },
  unpack(bytes: Uint8Array): StreamId {
    const readWord = (offset: number): number =>
      (bytes[offset] << 24) | (bytes[offset + 1] << 16) | (bytes[offset + 2] << 8) | bytes[offset + 3];
    return new StreamId(readWord(0), readWord(4), readWord(8), readWord(12));
  },
});

/** Standard MessagePack, readable in any language, with stream IDs as extension type 1. */
export const msgpack = new Packr({ useRecords: false, variableMapSize: true });

// The first `pack` adds a property to a Buffer, which deoptimizes all code that uses Buffers, so run it at startup.
msgpack.pack(null);
