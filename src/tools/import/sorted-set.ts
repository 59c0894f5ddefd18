import { decodeValues } from '../../client/decoder.ts';
import { encodeCommands } from '../../client/encoder.ts';
import { hashParts } from './fingerprint.ts';
import { Pager } from './pager.ts';
import type { RemoteKey, TypeImporter } from './type-importer.ts';

type Member = [name: string, score: string];

async function* readMemberPages(key: RemoteKey): AsyncGenerator<Member[]> {
  const pager = new Pager(key, { groupSize: 2 });
  for (let rank = 0; ;) {
    const page = await pager.readPage((count) => ['ZRANGE', key.name, rank, rank + count - 1, 'WITHSCORES']);
    const args = decodeValues(page.bytes) as string[];
    yield Array.from({ length: args.length / 2 }, (_, index): Member => [args[2 * index], args[2 * index + 1]]);
    if (page.isLast) return;
    rank += args.length / 2;
  }
}

/** Servers format the same double differently, so scores are hashed as numbers. */
const parseScore = (score: string) => Number(score.replace('inf', 'Infinity'));

function hashMembers(members: readonly Member[]): bigint {
  return members.reduce((hash, [name, score]) => hash ^ hashParts(name, parseScore(score)), 0n);
}

async function computeDigest(key: RemoteKey): Promise<bigint> {
  let hash = 0n;
  for await (const members of readMemberPages(key)) hash ^= hashMembers(members);
  return hash;
}

export const SORTED_SET_IMPORTER: TypeImporter = {
  computeDigest,

  async syncKey({ source, copy }) {
    if (copy.fingerprint.type === 'zset' && copy.fingerprint.digest === (await computeDigest(source))) return;
    await copy.removeKey();
    // Skip duplicates: a member whose rank changes can be read twice, and a second XOR would cancel its hash.
    const seen = new Set<bigint>();
    const isNew = ([name]: Member) => seen.size < seen.add(hashParts(name)).size;
    for await (const page of readMemberPages(source)) {
      const members = page.filter(isNew);
      const args = members.flatMap(([name, score]) => [score, name]);
      if (args.length > 0)
        await copy.applyChange('zset', encodeCommands([['ZADD', copy.key.name, ...args]]), hashMembers(members));
    }
  },
};
