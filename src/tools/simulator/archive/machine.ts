import { createArchiveContext } from '../../../archive/archive-context.ts';
import type { ArchiveLocation } from '../../../archive/object-store.ts';
import { type RestoreResult, restoreArchive } from '../../../archive/restore.ts';
import type { Reply } from '../../../client/decoder.ts';
import type { ArchiveReplication } from '../../../replication/archive-replication.ts';
import type { ServerOptions } from '../../../server/create-server.ts';
import { populateNewDirectory } from '../../admin/new-directory.ts';
import { SimulatedClock } from '../clock.ts';
import { Simulation, type SimulationOptions } from '../simulation.ts';
import type { Bucket } from './bucket.ts';
import { SimulatedObjectStore } from './simulated-object-store.ts';

/** The MR.WAITARCHIVE timeout, which is long enough for an upload to succeed despite object store faults. */
const WAIT_ARCHIVE_TIMEOUT_MS = 600_000;

/** A daemon with an archive and its own disk. Machines with the same `bucket` share its simulated time. */
export class Machine extends Simulation {
  readonly bucket: Bucket;
  readonly objectStore: SimulatedObjectStore;
  /** The value of the `standby` setting. MR.PROMOTE does not change the value. */
  isStandby = false;

  constructor(bucket: Bucket, options: SimulationOptions = {}) {
    super({ ...options, clock: new SimulatedClock(bucket.clock) });
    this.bucket = bucket;
    this.objectStore = new SimulatedObjectStore(bucket, this.clock);
  }

  get archive(): ArchiveReplication {
    return this.services.archive as ArchiveReplication;
  }

  waitForArchive(): Promise<Reply> {
    return this.call('MR.WAITARCHIVE', WAIT_ARCHIVE_TIMEOUT_MS);
  }

  /** Runs `millrace restore`. The promise settles only if the caller steps the clock. */
  restore(): Promise<RestoreResult> {
    return populateNewDirectory(this.disk, async (disk) =>
      restoreArchive(await createArchiveContext(disk, this.location, this.objectStore, this.options)),
    );
  }

  protected override get archiveOptions(): ServerOptions['archive'] {
    return { ...this.location, objectStore: this.objectStore, isStandby: this.isStandby };
  }

  private get location(): ArchiveLocation {
    return { url: this.objectStore.url, endpoint: '' };
  }
}
