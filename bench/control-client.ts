import { connect } from 'node:net';
import { Connection } from '../src/client/connection.ts';
import { decodeFrame, type Reply, toReply } from '../src/client/decoder.ts';
import { type Command, encodeCommands } from '../src/client/encoder.ts';
import { LOOPBACK } from '../src/client/loopback.ts';

export type Entry = [id: string, fields: string[]];
export type PendingSummary = [count: number, firstId: string | null, lastId: string | null, consumers: string[][]];

/** A `Connection` for setup and verification. Integer replies are numbers, and error replies reject. */
export class ControlClient {
  readonly connection: Connection;

  constructor(port: number) {
    this.connection = new Connection(connect(port, LOOPBACK));
  }

  async call<T extends Reply = Reply>(...command: Command): Promise<T> {
    return toReply(decodeFrame(await this.connection.send([encodeCommands([command])])), 'latin1') as T;
  }

  getLength(key: string): Promise<number> {
    return this.call('XLEN', key);
  }

  getInfo(section: string): Promise<string> {
    return this.call('INFO', section);
  }

  async getInfoNumber(section: string, field: string): Promise<number> {
    const match = new RegExp(`^${field}:(\\S+)`, 'm').exec(await this.getInfo(section));
    if (!match) throw new Error(`INFO has no ${field}`);
    return Number(match[1]);
  }

  getPendingSummary(key: string, group: string): Promise<PendingSummary> {
    return this.call('XPENDING', key, group);
  }

  readRange(...args: Command): Promise<Entry[]> {
    return this.call('XRANGE', ...args);
  }

  /** Resolves to the last `count` entries of `key`, newest first. */
  readNewestEntries(key: string, count: number): Promise<Entry[]> {
    return this.call('XREVRANGE', key, '+', '-', 'COUNT', count);
  }

  close(): void {
    this.connection.close();
  }
}
