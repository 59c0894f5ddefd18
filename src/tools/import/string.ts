import { ConcurrentModificationError } from './errors.ts';
import { hashParts, NO_EXPIRY } from './fingerprint.ts';
import type { RemoteKey, TypeImporter } from './type-importer.ts';

async function readString({ server, name }: RemoteKey): Promise<string> {
  const value = await server.call('GET', name);
  if (value === null) throw new ConcurrentModificationError();
  return value as string;
}

export const STRING_IMPORTER: TypeImporter = {
  computeDigest: async (key) => hashParts(await readString(key)),

  async syncKey({ source, copy }, expiresAt) {
    const value = await readString(source);
    const digest = hashParts(value);
    if (digest === copy.fingerprint.digest) return;
    const expiry = expiresAt === NO_EXPIRY ? [] : ['PXAT', expiresAt];
    await copy.replaceKey(['SET', copy.key.name, value, ...expiry], { type: 'string', digest, expiresAt });
  },
};
