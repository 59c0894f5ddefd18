import { showProgress } from '../progress.ts';
import { Seaweed } from './seaweed.ts';

/** One object store per suite, started on first use. */
export class SharedObjectStore {
  private readonly parentDir: string;
  private readonly weed: string | undefined;
  private objectStore: Seaweed | undefined;

  constructor(parentDir: string, weed: string | undefined) {
    this.parentDir = parentDir;
    this.weed = weed;
  }

  async get(): Promise<Seaweed> {
    if (!this.objectStore) {
      showProgress('starting SeaweedFS');
      this.objectStore = await Seaweed.start(this.parentDir, this.weed);
    }
    await this.objectStore.waitUntilWarm();
    return this.objectStore;
  }

  async stop(): Promise<void> {
    await this.objectStore?.stop();
  }
}
