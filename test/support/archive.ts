import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { beforeAll, expect } from 'vitest';
import { Seaweed } from '../../bench/archive/seaweed.ts';
import { waitUntilSnapshotArchived } from '../../bench/archive/snapshot.ts';
import type { Client } from './client.ts';
import { getDaemonCommand, runFailingStart, startDaemon } from './daemon.ts';
import { Program } from './program.ts';
import type { Server } from './server.ts';
import { createTempDirectory } from './temp-directory.ts';

const UPLOAD_TIMEOUT_MS = 25_000;

export const READONLY = { error: expect.stringMatching(/^READONLY/) };

let seaweed: Seaweed;

/** Starts one SeaweedFS server for the calling test file. */
export function useSeaweed(): void {
  beforeAll(async () => {
    seaweed = await Seaweed.start(tmpdir());
    return () => seaweed.stop();
  });
}

interface StartOptions {
  args?: readonly string[];
  dir?: string;
  /** Overrides the object store's endpoint. */
  endpoint?: string;
}

/** A unique prefix in the object store, with methods that run daemons and tools against it. */
export class Archive {
  readonly objectStore = seaweed;
  readonly prefix = `tests/${randomUUID()}`;

  async start(start?: StartOptions) {
    const daemon = await startDaemon(await this.#buildDaemonOptions(start));
    return { daemon, client: await daemon.connect() };
  }

  startStandby(start?: StartOptions) {
    return this.start({ ...start, args: ['--standby'] });
  }

  async runFailingStart(start?: StartOptions) {
    return runFailingStart(await this.#buildDaemonOptions(start));
  }

  runTool(...args: string[]) {
    return new Program([...getDaemonCommand(), ...args], { env: this.objectStore.env }).exited;
  }

  /** Uploads a snapshot, so that a restore treats all earlier segments as evicted. */
  async archiveSnapshot({ daemon, client }: { daemon: Server; client: Client }): Promise<void> {
    expect(await client.call('SAVE')).toBe('OK');
    await waitUntilSnapshotArchived(daemon.dir, this.objectStore.bucket, this.prefix);
  }

  /** Restores the archive into a new temporary directory, and resolves to its path. */
  async restore(): Promise<string> {
    const { bucket, endpoint } = this.objectStore;
    const dir = createTempDirectory();
    const outcome = await this.runTool(
      'restore',
      bucket.getUrl(this.prefix),
      '--dir',
      dir,
      '--archive-endpoint',
      endpoint,
    );
    expect(outcome).toMatchObject({ code: 0 });
    return dir;
  }

  /** Lists the archive's objects with their ETags, so two listings are equal only if no object changed. */
  listObjects() {
    return this.objectStore.bucket.list(this.prefix);
  }

  async #buildDaemonOptions({ args = [], dir, endpoint }: StartOptions = {}) {
    await this.objectStore.waitUntilWarm();
    return {
      dir,
      args: [...this.objectStore.getFlags(this.prefix, endpoint), ...args],
      spawn: { env: this.objectStore.env },
    };
  }
}

/** Returns the fields of INFO archive, without the `archive_` prefix. */
export async function getArchiveInfo(client: Client): Promise<Record<string, string>> {
  const text = String(await client.call('INFO', 'archive'));
  return Object.fromEntries([...text.matchAll(/^archive_(\w+):(.*)$/gm)].map(([, name, value]) => [name, value]));
}

export async function expectArchived(client: Client): Promise<void> {
  expect(await client.call('MR.WAITARCHIVE', UPLOAD_TIMEOUT_MS)).toBe(1);
}
