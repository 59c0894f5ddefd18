/** Direct bucket access through the AWS SDK, independent of the daemon's code. */
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import {
  CreateBucketCommand,
  GetObjectCommand,
  PutObjectCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';

const NAME = 'millrace';

// The SDK's warning about Node version support applies only to SDK versions later than the pinned version.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

export interface Credentials {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
}

export interface StoredObject {
  readonly key: string;
  readonly bytes: number;
  readonly etag: string;
}

export class Bucket {
  private readonly client: S3Client;

  constructor(endpoint: string, credentials: Credentials) {
    this.client = new S3Client({
      endpoint,
      credentials,
      region: 'us-east-1',
      forcePathStyle: true,
      // The user's AWS configuration may set `defaultsMode` to `auto`, which would query the instance metadata service.
      defaultsMode: 'standard',
      // Direct downloads are the baseline for the replay scenario, so they skip optional checksums.
      responseChecksumValidation: 'WHEN_REQUIRED',
    });
  }

  getUrl(prefix: string): string {
    return `s3://${NAME}/${prefix}`;
  }

  async create(): Promise<void> {
    await this.client.send(new CreateBucketCommand({ Bucket: NAME }));
  }

  /** Resolves to the object's ETag. */
  async put(key: string, body: string | Buffer): Promise<string> {
    const { ETag = '' } = await this.client.send(new PutObjectCommand({ Bucket: NAME, Key: key, Body: body }));
    return ETag;
  }

  /** Lists the objects under `prefix`, in key order. */
  async list(prefix: string): Promise<StoredObject[]> {
    const objects: StoredObject[] = [];
    const pages = paginateListObjectsV2({ client: this.client }, { Bucket: NAME, Prefix: `${prefix}/` });
    for await (const { Contents = [] } of pages) {
      for (const { Key = '', Size = 0, ETag = '' } of Contents) objects.push({ key: Key, bytes: Size, etag: ETag });
    }
    return objects;
  }

  async readText(key: string): Promise<string> {
    const { Body } = await this.client.send(new GetObjectCommand({ Bucket: NAME, Key: key }));
    return text(Body as Readable);
  }

  /** Downloads and discards `key`. Resolves to its size in bytes. */
  async download(key: string): Promise<number> {
    const { Body } = await this.client.send(new GetObjectCommand({ Bucket: NAME, Key: key }));
    let bytes = 0;
    for await (const chunk of Body as Readable) bytes += chunk.length;
    return bytes;
  }

  close(): void {
    this.client.destroy();
  }
}
