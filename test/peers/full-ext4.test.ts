import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync, chownSync, mkdirSync, rmSync, statfsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { getDaemonCommand } from '../support/daemon.ts';
import { createRange } from '../support/entries.ts';
import { Server } from '../support/server.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

const NOBODY = 65534;
const ENTRY_COUNT = 60_000;
const BATCH_SIZE = 500;
/** CAP_DAC_READ_SEARCH lets the daemon read the checkout, without access to root's reserved blocks. */
const SETPRIV = [
  'setpriv',
  `--reuid=${NOBODY}`,
  `--regid=${NOBODY}`,
  '--clear-groups',
  '--inh-caps=+dac_read_search',
  '--ambient-caps=+dac_read_search',
];

/** Mounts a 64 MB ext4 volume with 25% reserved for root, and returns its mount point. */
function mountVolume(): string {
  const directory = createTempDirectory();
  const [image, root] = [join(directory, 'image'), join(directory, 'volume')];
  chmodSync(directory, 0o755);
  mkdirSync(root);
  execFileSync('mkfs.ext4', ['-q', '-b', '4096', '-m', '25', image, '64M']);
  execFileSync('mount', ['-o', 'loop', image, root]);
  onTestFinished(() => void execFileSync('umount', ['--lazy', root]));
  return root;
}

test('a non-root daemon drains its queue on an ext4 volume that root keeps full', async ({ skip }) => {
  skip(process.getuid?.() !== 0 && process.env.CI !== 'true', 'needs root');
  const root = mountVolume();
  const [dir, fillerFile] = [join(root, 'data'), join(root, 'filler')];
  mkdirSync(dir);
  chownSync(dir, NOBODY, NOBODY);
  const server = await Server.start([...SETPRIV, ...getDaemonCommand()], { dir });
  let client = await server.connect();
  await client.call('XGROUP', 'CREATE', 's', 'g', 0, 'MKSTREAM');
  const batches = createRange(0, ENTRY_COUNT / BATCH_SIZE - 1).map((index) =>
    createRange(index * BATCH_SIZE + 1, (index + 1) * BATCH_SIZE),
  );
  for (const ids of batches) await client.pipeline(ids.map((id) => ['XADD', 's', id, 'v', 'x'.repeat(60)]));

  for (const [index, ids] of batches.entries()) {
    if (index % 20 === 0) {
      spawnSync('dd', ['if=/dev/zero', `of=${fillerFile}`, 'bs=4k', 'oflag=append', 'conv=notrunc']);
      expect(statfsSync(root).bavail).toBe(0);
    }
    if (index === 35 || index === 75) {
      if (index === 35) await server.kill();
      else expect(await server.stop()).toMatchObject({ code: 0 });
      await server.restart();
      client = await server.connect();
    }
    const replies = await client.pipeline(
      ids.flatMap((id) => [
        ['XREADGROUP', 'GROUP', 'g', 'c', 'COUNT', 1, 'STREAMS', 's', '>'],
        ['XACKDEL', 's', 'g', 'IDS', 1, id],
      ]),
    );
    expect(replies.find((reply) => !Array.isArray(reply))).toBeUndefined();
  }
  expect(await client.call('XLEN', 's')).toBe(0);
  expect(await client.call('XADD', 's', '*', 'v', 1)).toEqual({ error: expect.stringContaining('The disk is full') });
  expect(await server.stop()).toMatchObject({ code: 0 });
  const [node, main] = getDaemonCommand();
  expect(spawnSync(node, [main, 'check', dir]).status).toBe(0);

  await server.restart();
  client = await server.connect();
  rmSync(fillerFile);
  await vi.waitFor(async () => expect(await client.call('XADD', 's', '*', 'v', 1)).toMatch(/^\d+-0$/), 10_000);
});
