// Runs the real daemon and S3 client against mocks of behaviours that differ between object stores.
import { expect, test, vi } from 'vitest';
import { runFailingStart, startDaemon } from '../support/daemon.ts';
import { createErrorResponse, MockS3 } from '../support/mock-s3.ts';

async function expectWritesArchived(mock: MockS3, writeCount = 2) {
  const client = await (await startDaemon(mock.getDaemonOptions())).connect();
  for (let id = 1; id <= writeCount; id++) {
    await client.call('XADD', 's', id, 'field', `value ${id}`);
    expect(await client.call('MR.WAITARCHIVE', 20_000)).toBe(1);
  }
  expect(Buffer.concat([...mock.objects.values()]).includes(`value ${writeCount}`)).toBe(true);
}

test.each(['before', 'after'])('the daemon starts though writes get a 500 %s they take effect', async (timing) => {
  const mock = await MockS3.start();
  const failedWrites = new Set<string>();
  mock.interceptRequest = ({ method, key, headers }, execute) => {
    const write = `${key} ${'if-match' in headers} ${'if-none-match' in headers}`;
    if (method !== 'PUT' || failedWrites.has(write)) return execute();
    failedWrites.add(write);
    if (timing === 'after') execute();
    return createErrorResponse(500, 'InternalError');
  };
  await expectWritesArchived(mock, 1);
});

test('with a limit of one write a second to a key, the probe is never rejected, and the manifest once', async () => {
  const mock = await MockS3.start();
  const writtenAtMs = new Map<string, number>();
  mock.interceptRequest = ({ method, key, receivedAtMs }, execute) => {
    if (method === 'GET') return execute();
    if (receivedAtMs < writtenAtMs.get(key) + 1000) return createErrorResponse(429, 'TooManyRequests');
    writtenAtMs.set(key, receivedAtMs);
    return execute();
  };
  await expectWritesArchived(mock, 3);
  await vi.waitFor(() => expect([...mock.objects.keys()].filter((key) => key.startsWith('probe'))).toEqual([]));
  const rejectedKeys = mock.requests.filter(({ status }) => status === 429).map(({ key }) => key);
  expect([[], ['manifest']]).toContainEqual(rejectedKeys);
});

test('an object store that accepts only an unquoted If-Match receives unquoted ETags', async () => {
  const mock = await MockS3.start();
  mock.interceptRequest = ({ headers }, execute) => {
    headers['if-match'] &&= `"${headers['if-match']}"`;
    return execute();
  };
  await expectWritesArchived(mock);
});

test.each(['if-match', 'if-none-match'])('an object store that ignores %s is rejected', async (header) => {
  const mock = await MockS3.start();
  mock.interceptRequest = ({ headers }, execute) => {
    delete headers[header];
    return execute();
  };
  expect(JSON.stringify(await runFailingStart(mock.getDaemonOptions()))).toContain('ignores If-Match or If-None-Match');
});

test.each([
  ['a header', { ...createErrorResponse(301, 'PermanentRedirect'), headers: { 'x-amz-bucket-region': 'eu-west-2' } }],
  ['the body', createErrorResponse(400, 'AuthorizationHeaderMalformed', '<Region>eu-west-2</Region>')],
])('a wrong region is reported with the one that %s names', async (_source, response) => {
  const mock = await MockS3.start();
  mock.interceptRequest = () => response;
  expect(JSON.stringify(await runFailingStart(mock.getDaemonOptions()))).toContain(
    'the bucket is in region eu-west-2, not us-east-1: set AWS_REGION=eu-west-2',
  );
});
