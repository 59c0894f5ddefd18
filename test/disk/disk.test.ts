import { describe, expect, onTestFinished, test } from 'vitest';
import { systemClock } from '../../src/base/clock.ts';
import { createSeededRandom } from '../../src/base/random.ts';
import type { Disk } from '../../src/disk/disk.ts';
import { withFile, writeFileAtomically } from '../../src/disk/files.ts';
import { RealDisk } from '../../src/disk/real-disk.ts';
import { SimulatedDisk } from '../../src/disk/simulated-disk.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

const createSimulatedDisk = (seed = 1) => new SimulatedDisk(systemClock, createSeededRandom(seed).next);

async function openRealDisk(directory = createTempDirectory()) {
  const disk = await RealDisk.openExclusive(directory);
  onTestFinished(() => disk.releaseLock());
  return disk;
}

const saveFile = (disk: Disk, name: string, text: string) =>
  writeFileAtomically(disk, name, (file) => file.write(Buffer.from(text), 0));

async function loadFile(disk: Disk, name: string) {
  const bytes = Buffer.alloc(await disk.getSize(name));
  await withFile(disk, name, 'read', (file) => file.read(bytes, 0));
  return bytes.toString();
}

describe.each<[string, () => Disk | Promise<Disk>]>([
  ['the real disk', openRealDisk],
  ['the simulated disk', createSimulatedDisk],
])('%s', (_name, createDisk) => {
  test('writes in place and leaves gaps zero', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    await withFile(disk, 'a', 'write', async (file) => {
      await file.write(Buffer.from('..X').subarray(2), 1);
      file.writeBlocking(Buffer.from('YZ'), 6);
    });
    expect(await loadFile(disk, 'a')).toBe('aXcd\0\0YZ');
  });

  test('stops reading at the end of the file', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    const target = Buffer.from('.....');
    const counts = await withFile(disk, 'a', 'read', (file) =>
      Promise.all([file.read(target, 2), file.read(target, 9)]),
    );
    expect([counts, target.toString()]).toEqual([[2, 0], 'cd...']);
  });

  test('fills a truncated file with zeros when it grows', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    await withFile(disk, 'a', 'write', async (file) => {
      await file.truncate(1);
      await file.truncate(3);
    });
    expect(await loadFile(disk, 'a')).toBe('a\0\0');
  });

  test('truncates a file that is created again', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    await (await disk.open('a', 'create')).close();
    expect(await disk.getSize('a')).toBe(0);
  });

  test('renames over an existing file, and lists only the remaining files', async () => {
    const disk = await createDisk();
    for (const name of ['a', 'b', 'c']) await saveFile(disk, name, name);
    await disk.rename('a', 'b');
    await disk.remove('c');
    expect([await disk.list(), await loadFile(disk, 'b')]).toEqual([['b'], 'a']);
  });

  test('keeps a removed file readable while it is open', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    await withFile(disk, 'a', 'read', async (file) => {
      await disk.remove('a');
      expect(await file.read(Buffer.alloc(4), 0)).toBe(4);
    });
  });

  test('fails with ENOENT on a missing file', async () => {
    const disk = await createDisk();
    const calls = [disk.open('a', 'read'), disk.open('a', 'write'), disk.getSize('a'), disk.remove('a')];
    for (const result of await Promise.allSettled([...calls, disk.rename('a', 'b')])) {
      expect(result).toMatchObject({ reason: { code: 'ENOENT' } });
    }
  });

  test('leaves no file after a failed atomic write', async () => {
    const disk = await createDisk();
    await expect(writeFileAtomically(disk, 'a', () => Promise.reject(new Error('no space')))).rejects.toThrow(
      'no space',
    );
    expect(await disk.list()).toEqual([]);
  });

  test('completes a short read before closing the file', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    const file = await disk.open('a', 'read');
    const [count] = await Promise.all([file.read(Buffer.alloc(10), 0), file.close()]);
    expect(count).toBe(4);
  });

  test('fails with EBADF on a closed file', async () => {
    const disk = await createDisk();
    const file = await disk.open('a', 'create');
    await file.close();
    await expect(file.read(Buffer.alloc(1), 0)).rejects.toMatchObject({ code: 'EBADF' });
    await expect(file.write(Buffer.alloc(1), 0)).rejects.toMatchObject({ code: 'EBADF' });
  });

  test('fails with EBADF on writing a file opened for reading', async () => {
    const disk = await createDisk();
    await saveFile(disk, 'a', 'abcd');
    const writing = withFile(disk, 'a', 'read', (file) => file.write(Buffer.alloc(1), 0));
    await expect(writing).rejects.toMatchObject({ code: 'EBADF' });
  });
});

test('only one RealDisk locks a directory at a time', async () => {
  const directory = createTempDirectory();
  const first = await RealDisk.openExclusive(directory);
  await expect(RealDisk.openExclusive(directory)).rejects.toThrow('in use by another millrace');
  first.releaseLock();
  await openRealDisk(directory);
});

test('a full simulated disk rejects growth with ENOSPC, and still overwrites', async () => {
  const disk = createSimulatedDisk();
  disk.capacityBytes = 4;
  await saveFile(disk, 'a', 'abcd');
  const file = await disk.open('a', 'write');
  await file.write(Buffer.from('X'), 3);
  await expect(file.write(Buffer.from('Y'), 4)).rejects.toMatchObject({ code: 'ENOSPC' });
  expect([await loadFile(disk, 'a'), (await disk.getSpace()).freeBytes]).toEqual(['abcX', 0]);
});

describe('a simulated power failure', () => {
  const buildSectors = (letters: string) => [...letters].map((letter) => letter.repeat(512)).join('');

  /**
   * Returns the distinct directory states after `mutateDisk` and a power failure, over 150 seeds. Each letter
   * represents one sector.
   */
  async function collectCrashStates(mutateDisk: (disk: SimulatedDisk) => Promise<unknown>) {
    const states = Array.from({ length: 150 }, async (_, seed) => {
      const disk = createSimulatedDisk(seed);
      await saveFile(disk, 'a', buildSectors('oo'));
      await mutateDisk(disk);
      disk.simulatePowerFailure();
      const files = (await disk.list()).sort().map(async (name) => `${name}=${await loadFile(disk, name)}`);
      return (await Promise.all(files)).join(' ').replace(/(.)\1{511}/gs, '$1');
    });
    return [...new Set(await Promise.all(states))].sort();
  }

  const writeSectors = (disk: Disk, letters: string, offset = 0) =>
    withFile(disk, 'a', 'write', (file) => file.write(Buffer.from(buildSectors(letters)), offset));
  const syncFile = (disk: Disk) => withFile(disk, 'a', 'write', (file) => file.sync());

  test('loses any subset of the unsynced sectors', async () => {
    expect(await collectCrashStates((disk) => writeSectors(disk, 'nn'))).toEqual(['a=nn', 'a=no', 'a=on', 'a=oo']);
  });

  test('may keep a new size without the new bytes', async () => {
    expect(await collectCrashStates((disk) => writeSectors(disk, 'n', 1024))).toEqual(['a=oo', 'a=oo\0', 'a=oon']);
  });

  test('keeps what was synced', async () => {
    expect(await collectCrashStates((disk) => writeSectors(disk, 'nnn').then(() => syncFile(disk)))).toEqual(['a=nnn']);
  });

  test('may undo a rename or a removal until the directory is synced', async () => {
    expect(await collectCrashStates((disk) => disk.rename('a', 'b'))).toEqual(['a=oo', 'b=oo']);
    expect(await collectCrashStates((disk) => disk.remove('a'))).toEqual(['', 'a=oo']);
    expect(await collectCrashStates((disk) => disk.remove('a').then(() => disk.syncDirectory()))).toEqual(['']);
  });

  test('loses what a failed sync dropped, though it was readable and a later sync succeeded', async () => {
    const states = await collectCrashStates(async (disk) => {
      await writeSectors(disk, 'nn');
      disk.failNextSync = true;
      await expect(syncFile(disk)).rejects.toMatchObject({ code: 'EIO' });
      await syncFile(disk);
      expect(await loadFile(disk, 'a')).toBe(buildSectors('nn'));
    });
    expect(states).toEqual(['a=oo']);
  });
});
