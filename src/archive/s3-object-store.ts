// Every object is one PUT of at most 8 MB, so multipart uploads are not used.
import { createHash } from 'node:crypto';
import type { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  PutObjectCommand,
  type PutObjectCommandInput,
  paginateListObjectsV2,
  S3Client,
  type S3ClientConfig,
} from '@aws-sdk/client-s3';
import { crc32 } from '@node-rs/crc32';
import { systemClock } from '../base/clock.ts';
import { getErrorCode, getErrorMessage, OperatorError } from '../base/errors.ts';
import { KIB } from '../base/limits.ts';
import {
  type ArchiveLocation,
  MissingObjectError,
  type ObjectStore,
  ObjectStoreError,
  type TaggedObject,
} from './object-store.ts';
import { WritePacer } from './write-pacer.ts';

/**
 * The socket idle timeout of reads. Writes use the longer `IDLE_TIMEOUT_MS`, because on a slow link an upload waits in
 * kernel buffers.
 */
const READ_IDLE_TIMEOUT_MS = 5000;
const IDLE_TIMEOUT_MS = 20_000;
/** One SDK retry recovers from a stale connection or from clock skew. Callers retry other failures with backoff. */
const READ_ATTEMPTS = 2;
/**
 * Writes get more attempts than reads: they delay no client read, and startup should survive a few consecutive 5xx or
 * 429 responses.
 */
const WRITE_ATTEMPTS = 4;
const MAX_CONNECTIONS = 128;
const HASHED_BYTES_PER_SLICE = 256 * KIB;
/** The default region, which object stores other than Amazon S3 accept. */
const FALLBACK_REGION = 'us-east-1';
/** The HTTP statuses of a rejected conditional write: a failed condition, a concurrent write, or a missing object. */
const CONDITION_FAILED_STATUSES = [412, 409, 404];
/** PermanentRedirect, TemporaryRedirect, and a request that was signed for another region. */
const WRONG_REGION_STATUSES = [301, 307, 400];

const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])$/;

interface OutgoingRequest {
  readonly protocol: string;
  readonly hostname: string;
  readonly headers: Record<string, string>;
}

const getHttpStatus = (error: unknown): number | undefined =>
  (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;

/** Returns the bucket's region from the `x-amz-bucket-region` header, or from the body of a signature error. */
function getExpectedRegion(error: unknown): string | undefined {
  const { $response, Region } = error as { $response?: { headers?: Record<string, string> }; Region?: string };
  return $response?.headers?.['x-amz-bucket-region'] ?? Region;
}

export class S3ObjectStore implements ObjectStore {
  readonly url: string;
  private readonly bucket: string;
  private readonly prefix: string;
  private readonly region: string;
  private readonly pacer = new WritePacer(systemClock);
  private readonly client: S3Client;
  private readonly readClient: S3Client;

  static async create(location: ArchiveLocation): Promise<S3ObjectStore> {
    const region = await new S3Client().config.region().catch(() => location.endpoint && FALLBACK_REGION);
    if (!region) throw new OperatorError(`set AWS_REGION to the region of ${location.url}, or give --archive-endpoint`);
    return new S3ObjectStore(location, region);
  }

  private constructor({ url, endpoint }: ArchiveLocation, region: string) {
    const [bucket, ...prefixParts] = url.split('/').slice(2);
    this.url = url;
    this.bucket = bucket;
    this.region = region;
    this.prefix = prefixParts.map((part) => `${part}/`).join('');
    const config = { region, ...(endpoint && { endpoint, forcePathStyle: true }) };
    this.client = createClient(config, IDLE_TIMEOUT_MS, WRITE_ATTEMPTS);
    this.readClient = createClient(config, READ_IDLE_TIMEOUT_MS, READ_ATTEMPTS);
  }

  async get(name: string): Promise<TaggedObject | undefined> {
    try {
      const { Body, ETag = '' } = await this.readClient.send(new GetObjectCommand(this.getObjectKey(name)));
      return { bytes: Buffer.concat(await (Body as Readable).toArray()), tag: ETag };
    } catch (error) {
      if ((error as Error).name === 'NoSuchKey') return undefined;
      throw this.createRequestError('read', name, error);
    }
  }

  async read(name: string, target: Uint8Array, offset: number): Promise<void> {
    try {
      // Resumes an interrupted download, because the SDK does not retry after the response body has started.
      for (let receivedBytes = 0; receivedBytes < target.length;)
        receivedBytes += await this.readPartial(name, target.subarray(receivedBytes), offset + receivedBytes);
    } catch (error) {
      throw this.createRequestError('read', name, error);
    }
  }

  async put(name: string, bytes: Uint8Array): Promise<void> {
    await this.putObject(name, bytes, {}).catch((error) =>
      Promise.reject(this.createRequestError('write', name, error)),
    );
  }

  async putConditionally(name: string, bytes: Uint8Array, tag: string | undefined): Promise<string | undefined> {
    try {
      return await this.putObject(name, bytes, tag === undefined ? { IfNoneMatch: '*' } : { IfMatch: tag });
    } catch (error) {
      if (CONDITION_FAILED_STATUSES.includes(getHttpStatus(error) ?? 0) && (error as Error).name !== 'NoSuchBucket')
        return undefined;
      throw this.createRequestError('write', name, error);
    }
  }

  async *list(): AsyncIterable<string[]> {
    const { client, bucket, prefix } = this;
    try {
      for await (const page of paginateListObjectsV2({ client }, { Bucket: bucket, Prefix: prefix, Delimiter: '/' })) {
        yield (page.Contents ?? []).map(({ Key = '' }) => Key.slice(prefix.length));
      }
    } catch (error) {
      throw this.createRequestError('list', '', error);
    }
  }

  async remove(name: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.getObjectKey(name))).catch((error) => {
      if (error.name !== 'NoSuchKey') throw this.createRequestError('delete', name, error);
    });
  }

  private getObjectKey(name: string): { Bucket: string; Key: string } {
    return { Bucket: this.bucket, Key: this.prefix + name };
  }

  private async readPartial(name: string, target: Uint8Array, offset: number): Promise<number> {
    const range = `${offset}-${offset + target.length - 1}`;
    const response = await this.readClient.send(
      new GetObjectCommand({ ...this.getObjectKey(name), Range: `bytes=${range}` }),
    );
    const body = response.Body as Readable;
    if (response.ContentLength !== target.length) {
      body.destroy();
      throw new Error(`expected bytes ${range}, but the response has ${response.ContentLength} bytes`);
    }
    let receivedBytes = 0;
    body.on('data', (chunk: Buffer) => {
      target.set(chunk, receivedBytes);
      receivedBytes += chunk.length;
    });
    await finished(body).catch((error) => receivedBytes > 0 || Promise.reject(error));
    return receivedBytes;
  }

  private async putObject(name: string, bytes: Uint8Array, condition: Partial<PutObjectCommandInput>): Promise<string> {
    const command = new PutObjectCommand({ ...this.getObjectKey(name), ...condition, Body: bytes });
    command.middlewareStack.add(
      (next) => async (args) => {
        const request = args.request as OutgoingRequest;
        // Signs the checksum instead of the body, which avoids a SHA-256 that not every object store verifies.
        Object.assign(request.headers, await computeChecksumHeader(bytes, request), {
          'x-amz-content-sha256': 'UNSIGNED-PAYLOAD',
        });
        return next(args);
      },
      { step: 'build' },
    );
    // The `deserialize` middleware step runs inside the SDK's retry loop, so retries are rate-limited too.
    command.middlewareStack.add(
      (next) => async (args) => {
        await this.pacer.waitForKey(name);
        const result = await next(args);
        this.pacer.recordResponse(name, (result.response as { statusCode: number }).statusCode);
        return result;
      },
      { step: 'deserialize', priority: 'low' },
    );
    return (await this.client.send(command)).ETag ?? '';
  }

  /** Truncates the object store's message to one short line, because it appears in replies and INFO. */
  private createRequestError(action: string, name: string, error: unknown): ObjectStoreError {
    const status = getHttpStatus(error);
    const isTimeout = (error as Error).name === 'TimeoutError' && !getErrorCode(error);
    const expectedRegion = getExpectedRegion(error) ?? this.region;
    let detail = isTimeout ? 'the request timed out' : getErrorMessage(error) || getErrorCode(error);
    if (expectedRegion !== this.region && WRONG_REGION_STATUSES.includes(status ?? 0))
      detail = `the bucket is in region ${expectedRegion}, not ${this.region}: set AWS_REGION=${expectedRegion}`;
    const reason = status ? `${status} ${(error as Error).name}: ${detail}` : detail;
    const message = `could not ${action} ${this.url}/${name}: ${reason?.replace(/\s+/g, ' ').slice(0, 200)}`;
    return (error as Error).name === 'NoSuchKey'
      ? new MissingObjectError(message, name)
      : new ObjectStoreError(message);
  }
}

/**
 * Returns the checksum header for an upload of `bytes`. Plain HTTP to a remote host uses MD5, because some object
 * stores, such as SeaweedFS, verify only MD5. HTTPS and loopback use CRC-32, which is ten times faster.
 */
export async function computeChecksumHeader(
  bytes: Uint8Array,
  { protocol, hostname }: OutgoingRequest,
): Promise<Record<string, string>> {
  if (protocol === 'https:' || LOOPBACK_HOST.test(hostname)) {
    const checksum = Buffer.alloc(4);
    checksum.writeUInt32BE(crc32(bytes));
    return { 'x-amz-checksum-crc32': checksum.toString('base64') };
  }
  const hash = createHash('md5');
  for (let offset = 0; offset < bytes.length; offset += HASHED_BYTES_PER_SLICE) {
    if (offset > 0) await yieldToEventLoop();
    hash.update(bytes.subarray(offset, offset + HASHED_BYTES_PER_SLICE));
  }
  return { 'content-md5': hash.digest('base64') };
}

function createClient(config: S3ClientConfig, idleTimeoutMs: number, maxAttempts: number): S3Client {
  const agent = { maxSockets: MAX_CONNECTIONS };
  return new S3Client({
    ...config,
    maxAttempts,
    // Disables the SDK's checksums: `computeChecksumHeader` covers uploads, and frame checksums cover downloads.
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    expectContinueHeader: false,
    requestHandler: {
      connectionTimeout: READ_IDLE_TIMEOUT_MS,
      socketTimeout: idleTimeoutMs,
      httpAgent: agent,
      httpsAgent: agent,
    },
  });
}
