import { withFile, writeFileAtomically } from '../disk/files.ts';
import { createProgressReporter } from '../storage/recovery.ts';
import type { ArchiveContext } from './archive-context.ts';
import { getFileSize } from './parts.ts';

/** Downloads the archived files `names` into the data directory, each atomically. */
export async function downloadFiles(context: ArchiveContext, names: readonly string[]): Promise<void> {
  const { disk, limits } = context;
  const totalBytes = names.reduce((sum, name) => sum + getFileSize(disk.remote.get(name)), 0);
  const reportProgress = createProgressReporter('fetching files', totalBytes, context);
  const buffer = new Uint8Array(limits.archivePartBytes / 8);
  let doneBytes = 0;
  for (const name of names) {
    await withFile(disk, name, 'read', (from) =>
      writeFileAtomically(disk.local, name, async (to) => {
        for (let offset = 0, length = buffer.length; length === buffer.length; offset += length) {
          length = await from.read(buffer, offset);
          await to.write(buffer.subarray(0, length), offset);
          doneBytes += length;
          reportProgress(doneBytes);
        }
      }),
    );
    disk.remote.delete(name);
  }
}
