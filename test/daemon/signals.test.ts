import { expect, test } from 'vitest';
import { getDaemonCommand, startDaemon } from '../support/daemon.ts';
import { findFreePort, Server } from '../support/server.ts';

test('SIGHUP and SIGUSR1 neither stop the daemon nor open the inspector', async () => {
  const env = { ...process.env, NODE_OPTIONS: `--inspect-port=127.0.0.1:${await findFreePort()}` };
  const daemon = await startDaemon({ spawn: { env } });
  const client = await daemon.connect();
  for (const signal of ['SIGUSR1', 'SIGHUP'] as const) {
    daemon.program.child.kill(signal);
    expect(await client.call('XADD', 's', '*', 'f', 'v')).toMatch(/^\d+-\d+$/);
  }
  expect(await daemon.stop()).toMatchObject({ code: 0, stderr: '' });
});

test.skipIf(process.platform !== 'linux')('serves and stops cleanly while standard output is full', async () => {
  const daemon = await Server.start(['sh', '-c', 'exec "$@" >/dev/full', 'sh', ...getDaemonCommand()]);
  const client = await daemon.connect();
  expect(await client.call('CONFIG', 'SET', 'timeout', 100)).toBe('OK');
  expect(await daemon.stop()).toMatchObject({ code: 0, stderr: '' });
});
