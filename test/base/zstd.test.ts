import { zstdCompressSync, zstdDecompressSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { canReuseHandles, createBlockCompressor, createBlockDecompressor } from '../../src/base/zstd.ts';

const BLOCKS = [Buffer.from('celsius 34 '.repeat(300)), Buffer.from('x')];

test('this Node version allows reusing zstd handles', () => {
  expect(canReuseHandles()).toBe(true);
});

test('each block is one standard zstd frame, in both directions', () => {
  const [compress, decompress] = [createBlockCompressor(), createBlockDecompressor()];
  const target = Buffer.alloc(8192);
  for (const block of BLOCKS) {
    const size = compress(block, 0, block.length, target, 10, 8000);
    expect(zstdDecompressSync(target.subarray(10, 10 + size))).toEqual(block);
    const frame = zstdCompressSync(block);
    expect(target.subarray(0, decompress(frame, 0, frame.length, target, 0, block.length))).toEqual(block);
  }
});

test('an invalid frame throws, and the next block is still decoded', () => {
  const decompress = createBlockDecompressor();
  const [target, frame] = [Buffer.alloc(8192), zstdCompressSync(BLOCKS[0])];
  expect(() => decompress(Buffer.alloc(50, 7), 0, 50, target, 0, 4080)).toThrow('zstd could not convert');
  expect(decompress(frame, 0, frame.length, target, 0, 4080)).toBe(BLOCKS[0].length);
});
