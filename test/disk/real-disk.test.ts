import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { open, statfs } from 'node:fs/promises';
import { join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { RealDisk } from '../../src/disk/real-disk.ts';
import { startDaemon } from '../support/daemon.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

vi.mock('node:fs', { spy: true });
vi.mock('node:fs/promises', { spy: true });
afterEach(() => void vi.unstubAllGlobals());

async function openDisk(directory = createTempDirectory()) {
  const disk = await RealDisk.openExclusive(directory);
  onTestFinished(() => disk.releaseLock());
  return disk;
}

test('free space is counted in fragments, not in preferred I/O blocks', async () => {
  const disk = await openDisk();
  vi.mocked(statfs).mockResolvedValueOnce({ bsize: 1 << 20, frsize: 4096, blocks: 100, bavail: 10 } as never);
  expect(await disk.getSpace()).toEqual({ freeBytes: 40_960, totalBytes: 409_600 });
});

test('on macOS each write-through ends with fdatasync, which flushes the drive', async () => {
  const disk = await openDisk();
  fs.writeFileSync(disk.getPath('a'), '');
  vi.stubGlobal('process', Object.create(process, { platform: { value: 'darwin' } }));
  const file = await disk.open('a', 'write-through');
  const datasync = vi.spyOn(await vi.mocked(open).mock.results.at(-1)?.value, 'datasync');
  const { fdatasyncSync } = await import('node:fs');
  await file.write(Buffer.from('a'), 0);
  expect(datasync).toHaveBeenCalledOnce();
  file.writeBlocking(Buffer.from('b'), 1);
  expect(fdatasyncSync).toHaveBeenCalledOnce();
  await file.close();
});

test('inspecting a directory reports its daemon, and does not block the next one', async () => {
  const directory = createTempDirectory();
  const disk = await openDisk(directory);
  expect((await RealDisk.openReadOnly(directory)).isServed).toBe(true);
  disk.releaseLock();
  expect((await RealDisk.openReadOnly(directory)).isServed).toBe(false);
  await openDisk(directory);
});

test("the daemon runs in a directory with a user's files, and changes none of them", async () => {
  const dir = createTempDirectory();
  const names = ['reserve', 'lock', 'last-stop', 'last-stop.tmp', 'archive.tmp', 'a.tmp', '2024010112000000.csv.tmp'];
  for (const name of names) fs.writeFileSync(join(dir, name), `the user's ${name}`);
  fs.symlinkSync('missing', join(dir, 'dangling'));
  fs.symlinkSync('loop', join(dir, 'loop'));
  fs.mkdirSync(join(dir, 'lost+found'));
  execFileSync('mkfifo', [join(dir, 'fifo')]);
  const server = await startDaemon({ dir });
  for (const length of [1, 2]) {
    const client = await server.connect();
    await client.call('XADD', 's', '*', 'f', 'v');
    expect(await client.call('XLEN', 's')).toBe(length);
    await vi.waitFor(async () => expect(await client.call('INFO')).toMatch(/disk_reserve_bytes:[1-9]/), 10_000);
    expect(await server.stop()).toMatchObject({ code: 0 });
    await server.restart();
  }
  for (const name of names) expect(fs.readFileSync(join(dir, name), 'utf8')).toBe(`the user's ${name}`);
  expect(fs.readdirSync(dir)).toEqual(expect.arrayContaining(['dangling', 'loop', 'lost+found', 'fifo']));
});
