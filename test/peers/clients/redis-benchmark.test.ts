import { expect, test } from 'vitest';
import { startDaemon } from '../../support/daemon.ts';
import { Program } from '../../support/program.ts';
import { requireRedis } from '../../support/redis.ts';
import { HOST } from './access.ts';

test.each([
  { flags: '-t xadd', key: 'mystream' },
  { flags: '-3 -P 16 XADD events * k __rand_int__', key: 'events' },
])('redis-benchmark $flags stores every entry, without warnings', async ({ flags, key }) => {
  const daemon = await startDaemon();
  const args = `-h ${HOST} -p ${daemon.port} --dbnum 6 -c 20 -n 3200 --csv ${flags}`.split(' ');
  const { code, stdout, stderr } = await new Program([requireRedis('redis-benchmark'), ...args]).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout).toMatch(/^"XADD[^"]*","\d+\.\d+"/m);

  const client = await daemon.connect();
  await client.call('SELECT', 6);
  expect(await client.call('XLEN', key)).toBe(3200);
});
