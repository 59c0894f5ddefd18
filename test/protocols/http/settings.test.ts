import { expect, test } from 'vitest';
import { getEntriesPath, startHttp } from '../../support/http.ts';

const STREAM = '/v1/streams/s';

test.each(['MULTI', 'EXEC'])('/multi-exec runs nothing when rename-command has removed %s', async (command) => {
  const { http, resp } = await startHttp(`--rename-command ${command} ""`);
  const { body } = await http.post('/multi-exec', [['SET', 'a', '1']]);
  expect(body.error).toContain(`unknown command '${command}'`);
  expect(await resp.call('EXISTS', 'a')).toBe(0);
});

test('routes fail when their command is renamed, and do not reveal the new name', async () => {
  const { http } = await startHttp('--rename-command XREAD secret', '--rename-command XRANGE ""');
  await http.post(getEntriesPath(), { a: 1 });
  for (const path of [getEntriesPath(), `${getEntriesPath()}?wait=1`, `${STREAM}/events`]) {
    const { status, body } = await http.get(path);
    expect([status, body.error]).toEqual([400, expect.stringMatching(/unknown command 'XR/)]);
  }
  expect((await http.post('/', ['SECRET', 'STREAMS', 's', '0'])).status).toBe(200);
});

test('a user without database 0 sees none of its streams, in routes or in metrics', async () => {
  const { http, resp } = await startHttp('--user u on >p ~* &* +@all db=1');
  await resp.call('XGROUP', 'CREATE', 's', 'g', '0', 'MKSTREAM');
  const headers = { authorization: `Basic ${btoa('u:p')}` };
  for (const path of ['/v1/streams', STREAM, getEntriesPath(), `${STREAM}/events`, `${STREAM}/groups/g`]) {
    expect([path, (await http.get(path, headers)).status]).toEqual([path, 403]);
  }
  expect((await http.get('/metrics')).body).toContain('stream="s"');
  expect((await http.get('/metrics', headers)).body).not.toContain('stream="s"');
});
