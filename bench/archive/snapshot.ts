import { readdir } from 'node:fs/promises';
import { waitForStep } from '../wait-for-step.ts';
import type { Bucket } from './bucket.ts';

const TIMEOUT_MS = 60_000;

/**
 * Waits until the manifest lists the newest snapshot in `dir`, so that a restore does not download the log before it.
 * MR.WAITARCHIVE waits only for the log.
 */
export async function waitUntilSnapshotArchived(dir: string, bucket: Bucket, prefix: string): Promise<void> {
  const isArchived = async () => {
    const snapshots = (await readdir(dir)).filter((name) => name.endsWith('.snapshot')).sort();
    return (await bucket.readText(`${prefix}/manifest`)).includes(`"${snapshots.at(-1)}"`);
  };
  await waitForStep('archiving a snapshot', isArchived, TIMEOUT_MS);
}
