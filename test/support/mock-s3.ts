import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { onTestFinished } from 'vitest';

export interface MockResponse {
  status: number;
  headers?: Record<string, string>;
  body?: string | Buffer;
}

export interface MockRequest {
  method: string;
  /** The object key, or an empty string for a list request. */
  key: string;
  headers: IncomingMessage['headers'];
  receivedAtMs: number;
}

export function createErrorResponse(status: number, code: string, extraXml = ''): MockResponse {
  return { status, body: `<Error><Code>${code}</Code><Message>mock ${code}</Message>${extraXml}</Error>` };
}

const getTag = (body: Buffer) => `"${createHash('md5').update(body).digest('hex')}"`;

/** The part of the S3 API that the archive uses, for one bucket, on loopback until the test ends. */
export class MockS3 {
  readonly objects = new Map<string, Buffer>();
  readonly requests: Array<MockRequest & { status: number }> = [];
  endpoint: string;
  /** Returns the response to each request. `executeRequest` applies it and returns S3's response. */
  interceptRequest = (_request: MockRequest, executeRequest: () => MockResponse) => executeRequest();

  static async start(): Promise<MockS3> {
    const mock = new MockS3();
    const server = createServer(async (incoming, outgoing) => {
      const body = Buffer.concat(await incoming.toArray());
      const key = new URL(incoming.url, mock.endpoint).pathname.split('/').slice(2).join('/');
      const request = { method: incoming.method, key, headers: incoming.headers, receivedAtMs: performance.now() };
      const response = mock.interceptRequest(request, () => mock.executeRequest(request, body));
      mock.requests.push({ ...request, status: response.status });
      outgoing.writeHead(response.status, { ...response.headers, 'content-length': response.body?.length ?? 0 });
      outgoing.end(response.body);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close().closeAllConnections());
    mock.endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    return mock;
  }

  /** Options for `startDaemon`, with dummy credentials. */
  getDaemonOptions(...args: string[]) {
    const env = {
      AWS_ACCESS_KEY_ID: 'dummy',
      AWS_SECRET_ACCESS_KEY: 'dummy',
      AWS_REGION: 'us-east-1',
      AWS_EC2_METADATA_DISABLED: 'true',
    };
    return { args: ['--archive', 's3://bucket', '--archive-endpoint', this.endpoint, ...args], spawn: { env } };
  }

  private executeRequest({ method, key, headers }: MockRequest, body: Buffer): MockResponse {
    const existing = this.objects.get(key);
    if (method === 'DELETE') {
      this.objects.delete(key);
      return { status: 204 };
    }
    if (method === 'PUT') {
      const isStale = headers['if-match'] && (!existing || headers['if-match'] !== getTag(existing));
      if (isStale || (headers['if-none-match'] && existing)) return createErrorResponse(412, 'PreconditionFailed');
      this.objects.set(key, body);
      return { status: 200, headers: { etag: getTag(body) } };
    }
    if (key === '') {
      const contents = [...this.objects.keys()].map((name) => `<Contents><Key>${name}</Key></Contents>`);
      return { status: 200, body: `<ListBucketResult>${contents.join('')}</ListBucketResult>` };
    }
    if (!existing) return createErrorResponse(404, 'NoSuchKey');
    if (!headers.range) return { status: 200, headers: { etag: getTag(existing) }, body: existing };
    const [first, last] = headers.range.match(/\d+/g).map(Number);
    return { status: 206, body: existing.subarray(first, last + 1) };
  }
}
