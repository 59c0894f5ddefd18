import { once } from 'node:events';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test, vi } from 'vitest';
import { createRespServer } from '../../src/protocols/resp/resp-server.ts';
import { adoptSocket, canAdoptSockets } from '../../src/transport/node-internals.ts';
import { startProtocolServer } from '../support/http.ts';

vi.mock('../../src/transport/node-internals.ts', { spy: true });

test('the probe succeeds on the supported Node version', () => {
  expect(canAdoptSockets()).toBe(true);
});

test.each([true, false])('serves a large pipeline and a half-close when the probe returns %s', async (isSupported) => {
  vi.mocked(adoptSocket).mockClear();
  vi.mocked(canAdoptSockets).mockReturnValueOnce(isSupported);
  const { port } = await startProtocolServer(createRespServer);
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  const value = `$300000\r\n${'v'.repeat(300_000)}\r\n`;
  socket.end(`*2\r\n$4\r\nECHO\r\n${value}XADD s 1-1 f v\r\n`);
  expect(await text(socket)).toBe(`${value}$3\r\n1-1\r\n`);
  expect(adoptSocket).toHaveBeenCalledTimes(Number(isSupported));
});
