import type { ArchiveLocation, ObjectStore } from './object-store.ts';

/** Loads the S3 SDK on first use. */
export async function connectToObjectStore(location: ArchiveLocation): Promise<ObjectStore> {
  const { S3ObjectStore } = await import('./s3-object-store.ts');
  return S3ObjectStore.create(location);
}
