import { toFieldMap } from '../../../client/decoder.ts';
import { type Command, type EncodedCommands, encodeCommands } from '../../../client/encoder.ts';
import { hashParts } from '../fingerprint.ts';
import type { KeyCopy } from '../key-copy.ts';
import type { RemoteKey } from '../type-importer.ts';

interface Counters {
  readonly length: number;
  readonly lastId: string;
  readonly entriesAdded: bigint;
  readonly maxDeletedId: string;
}

export interface StreamInfo extends Counters {
  readonly groupCount: number;
  readonly firstId: string | undefined;
  /** A hash of the first and the last entry. */
  readonly endsDigest: bigint;
}

export async function readStreamInfo({ server, name }: RemoteKey): Promise<StreamInfo> {
  const info = toFieldMap(await server.call('XINFO', 'STREAM', name));
  const ends = [info['first-entry'], info['last-entry']] as ([string, string[]] | null)[];
  return {
    length: Number(info.length),
    lastId: info['last-generated-id'] as string,
    entriesAdded: BigInt(info['entries-added'] as string),
    maxDeletedId: info['max-deleted-entry-id'] as string,
    groupCount: Number(info.groups),
    firstId: ends[0]?.[0],
    endsDigest: ends.flat(2).reduce((digest: bigint, part) => hashParts(digest, part ?? ''), 0n),
  };
}

export function hashCounters({ length, lastId, entriesAdded, maxDeletedId }: Counters): bigint {
  return hashParts('stream', length, lastId, entriesAdded, maxDeletedId);
}

/** A target stream, with `counters` updated by each change. */
export class StreamCopy {
  readonly copy: KeyCopy;
  readonly key: RemoteKey;
  counters: Counters;

  constructor(copy: KeyCopy, counters: Counters) {
    this.copy = copy;
    this.key = copy.key;
    this.counters = counters;
  }

  async applyChange(commands: EncodedCommands, changes: Partial<Counters>): Promise<void> {
    const before = this.copy.fingerprint.type === 'stream' ? hashCounters(this.counters) : 0n;
    const counters = { ...this.counters, ...changes };
    await this.copy.applyChange('stream', commands, before ^ hashCounters(counters));
    this.counters = counters;
  }

  applyGroupChange(commands: readonly Command[], digestDelta: bigint): Promise<void> {
    return this.copy.applyChange('stream', encodeCommands(commands), digestDelta);
  }
}
