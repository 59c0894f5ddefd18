import { OperatorError } from '../../base/errors.ts';
import { createDirectoryView } from '../../disk/directory-view.ts';
import type { Disk } from '../../disk/disk.ts';
import { INCOMPLETE_NAME, writeFileAtomically } from '../../disk/files.ts';

/** Ignores hidden files, such as `.gitkeep`. */
async function listVisibleFiles(disk: Disk): Promise<string[]> {
  return (await disk.list()).filter((name) => !name.startsWith('.'));
}

export async function requireEmptyDirectory(disk: Disk): Promise<void> {
  const [name] = await listVisibleFiles(disk);
  if (name) throw new OperatorError(`${disk.getPath(name)} already exists: the target directory must be new or empty`);
}

/**
 * Runs `writeFiles` on the empty directory `disk`. Until that completes, a marker file, which `writeFiles` does not
 * see, prevents the directory from being opened.
 */
export async function populateNewDirectory<T>(disk: Disk, writeFiles: (disk: Disk) => Promise<T>): Promise<T> {
  await requireEmptyDirectory(disk);
  await writeFileAtomically(disk, INCOMPLETE_NAME, async () => undefined);
  const view = createDirectoryView(disk, async () =>
    (await listVisibleFiles(disk)).filter((name) => name !== INCOMPLETE_NAME),
  );
  const result = await writeFiles(view).catch(async (error) => {
    for (const name of await view.list()) await disk.remove(name);
    await disk.syncDirectory();
    await disk.remove(INCOMPLETE_NAME);
    throw error;
  });
  await disk.syncDirectory();
  await disk.remove(INCOMPLETE_NAME);
  await disk.syncDirectory();
  return result;
}
