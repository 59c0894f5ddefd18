import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { computeChecksumHeader } from '../../src/archive/s3-object-store.ts';

const createRequest = (protocol: string, hostname: string) => ({ protocol, hostname, headers: {} });

test('an upload that crosses a network without TLS carries an MD5', async () => {
  const bytes = Buffer.alloc(700_001, 'abc');
  for (const host of ['store.example', '127.0.0.1.example'])
    expect(await computeChecksumHeader(bytes, createRequest('http:', host))).toEqual({
      'content-md5': createHash('md5').update(bytes).digest('base64'),
    });
});

test('an upload over TLS or loopback carries a big-endian CRC-32', async () => {
  for (const request of [createRequest('https:', 'store.example'), createRequest('http:', '127.0.0.1')])
    expect(await computeChecksumHeader(Buffer.from('123456789'), request)).toEqual({
      'x-amz-checksum-crc32': Buffer.from('cbf43926', 'hex').toString('base64'),
    });
});
