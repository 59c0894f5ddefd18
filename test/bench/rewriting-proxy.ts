/** A proxy that rewrites commands, to simulate a server whose replies do not match its state. */

import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';
import { FrameDecoder, toReply } from '../../src/client/decoder.ts';
import { formatCommand } from '../../src/client/encoder.ts';
import { LOOPBACK } from '../../src/client/loopback.ts';

/** Returns the command to forward instead of `args`. */
export type CommandRewriter = (args: string[]) => string[];

export async function withRewritingProxy<T>(
  upstreamPort: number,
  rewriteCommand: CommandRewriter,
  callback: (port: number) => Promise<T>,
): Promise<T> {
  const listener = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: LOOPBACK, port: upstreamPort, noDelay: true });
    const decoder = new FrameDecoder();
    client.on('data', (chunk: Buffer) => {
      const commands = decoder.push(chunk).map((frame) => toReply(frame, 'latin1') as string[]);
      upstream.write(commands.map((args) => formatCommand(rewriteCommand(args))).join(''), 'latin1');
    });
    upstream.pipe(client);
    upstream.on('error', () => client.destroy());
    client.on('error', () => upstream.destroy()).on('close', () => upstream.destroy());
  }).listen(0, LOOPBACK);
  await once(listener, 'listening');
  try {
    return await callback((listener.address() as AddressInfo).port);
  } finally {
    listener.close();
  }
}
