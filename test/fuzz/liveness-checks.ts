import { expect } from 'vitest';
import type { Reply } from '../../src/client/decoder.ts';
import { Client } from '../support/client.ts';
import type { Server } from '../support/server.ts';

/**
 * Sends `chunks` on a new connection, half-closes it, and waits for the daemon to close it. Throws if the
 * daemon hangs, exits, or sends invalid RESP.
 */
export async function sendAndDisconnect(daemon: Server, chunks: Buffer[]): Promise<Reply[]> {
  const client = await Client.open(daemon.port);
  // A reply on a new connection shows that the daemon is alive and has read the previous chunk.
  const checkLiveness = async () => (await daemon.connect()).close();
  try {
    for (const [index, chunk] of chunks.entries()) {
      if (index > 0) await checkLiveness();
      await client.write(chunk);
    }
    client.socket.end();
    const replies = await client.readUntilClosed();
    await checkLiveness();
    return replies;
  } catch (cause) {
    const input = JSON.stringify(chunks.map((chunk) => chunk.toString('latin1').replace(/(.)\1{99,}/g, '$1...')));
    throw new Error(`The daemon failed on ${input}\n${daemon.program.stderr}`, { cause });
  }
}

async function readContents(daemon: Server): Promise<Reply[]> {
  const client = await daemon.connect();
  const contents: Reply[] = [];
  for (let database = 0; database < 16; database++) {
    const listKeys = async () => {
      client.send('KEYS', '*');
      return ((await client.read('latin1')) as string[]).sort().map((name) => Buffer.from(name, 'latin1'));
    };
    await client.call('SELECT', database);
    await client.pipeline((await listKeys()).map((key) => ['PERSIST', key]));
    const reads = (await listKeys()).flatMap((key) => [
      ['ECHO', key],
      ['GET', key],
      ['ZRANGE', key, 0, -1, 'WITHSCORES'],
      ['XRANGE', key, '-', '+'],
      ['XINFO', 'GROUPS', key],
    ]);
    contents.push(await client.pipeline(reads));
  }
  return contents;
}

export async function expectRecoveryAfterKill(daemon: Server): Promise<void> {
  const before = await readContents(daemon);
  await daemon.restart();
  expect(await readContents(daemon)).toEqual(before);
}
