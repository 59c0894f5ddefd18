import { expect, test } from 'vitest';
import { startDaemon } from '../support/daemon.ts';

test('SHUTDOWN replies to earlier commands, sends no reply itself, and stops the daemon cleanly', async () => {
  const daemon = await startDaemon();
  const client = await daemon.connect();
  await client.write('XADD s 1-0 f v\r\nSHUTDOWN NOSAVE\r\nXADD s 2-0 f v\r\n');
  expect(await client.readUntilClosed()).toEqual(['1-0']);
  expect(await daemon.program.exited).toMatchObject({ code: 0 });
});
