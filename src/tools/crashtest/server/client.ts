import { connect } from 'node:net';
import { Connection, ConnectionError, ReplyError } from '../../../client/connection.ts';
import { toFieldMap, type Value } from '../../../client/decoder.ts';
import type { Command } from '../../../client/encoder.ts';
import { LOOPBACK } from '../../../client/loopback.ts';
import { isStreamId } from '../../../client/stream-id.ts';
import type { Entry, PendingOwner } from '../model/expected-state.ts';

const GROUP = 'workers';
const BLOCK_MS = 50;

/** After a `ReplyError` the command had no effect. After a `ConnectionError` its effect is unknown. */
export function isServerFailure(error: unknown): error is ReplyError | ConnectionError {
  return error instanceof ReplyError || error instanceof ConnectionError;
}

/** Sends the crash test's commands, and validates the types of their replies. */
export class Client extends Connection {
  constructor(port: number, timeoutMs: number) {
    super(connect(port, LOOPBACK), 'the server', timeoutMs);
  }

  /** Adds the command name to the message of a `ReplyError`. */
  override call(...command: Command): Promise<Value> {
    return super.call(...command).catch((error) => {
      if (error instanceof ReplyError) error.message = `${command[0]} was rejected: ${error.reply}`;
      throw error;
    });
  }

  async createGroup(key: string): Promise<void> {
    await this.call('XGROUP', 'CREATE', key, GROUP, '0', 'MKSTREAM');
  }

  async addEntry(key: string, fields: readonly string[]): Promise<string> {
    return parseId(await this.call('XADD', key, '*', ...fields));
  }

  async readNewEntries(key: string, consumer: string, count: number): Promise<Entry[]> {
    const options = ['COUNT', count, 'BLOCK', BLOCK_MS];
    const streams = await this.call('XREADGROUP', 'GROUP', GROUP, consumer, ...options, 'STREAMS', key, '>');
    return parseList(streams ?? []).flatMap((stream) => parseEntries(parseList(stream)[1]));
  }

  async acknowledgeEntries(key: string, ids: readonly string[]): Promise<number> {
    return parseInteger(await this.call('XACK', key, GROUP, ...ids));
  }

  async claimEntries(key: string, consumer: string, ids: readonly string[]): Promise<number> {
    return parseEntries(await this.call('XCLAIM', key, GROUP, consumer, 0, ...ids)).length;
  }

  async deleteEntries(key: string, ids: readonly string[]): Promise<number> {
    return parseInteger(await this.call('XDEL', key, ...ids));
  }

  async trimStream(key: string, minId: string): Promise<number> {
    return parseInteger(await this.call('XTRIM', key, 'MINID', minId));
  }

  async readEntriesAfter(key: string, afterId: string, count: number): Promise<Entry[]> {
    return parseEntries(await this.call('XRANGE', key, `(${afterId}`, '+', 'COUNT', count));
  }

  async readPendingAfter(key: string, afterId: string, count: number): Promise<Array<[string, PendingOwner]>> {
    return parseList(await this.call('XPENDING', key, GROUP, `(${afterId}`, '+', count))
      .map(parseList)
      .map((row) => [parseId(row[0]), { consumer: parseString(row[1]), deliveries: parseInteger(row[3]) }]);
  }

  /** Resolves to undefined if the stream or its group does not exist. */
  async getLastDeliveredId(key: string): Promise<string | undefined> {
    if (parseInteger(await this.call('EXISTS', key)) === 0) return undefined;
    const group = parseList(await this.call('XINFO', 'GROUPS', key))
      .map((fields) => toFieldMap(parseList(fields)))
      .find(({ name }) => name === GROUP);
    return group && parseId(group['last-delivered-id']);
  }
}

function throwMalformedReply(expected: string): never {
  throw new ConnectionError(`malformed reply: expected ${expected}`);
}

function parseList(reply: Value): Value[] {
  return Array.isArray(reply) ? reply : throwMalformedReply('an array');
}

function parseString(reply: Value): string {
  return typeof reply === 'string' ? reply : throwMalformedReply('a string');
}

function parseInteger(reply: Value): number {
  return typeof reply === 'string' && /^-?\d+$/.test(reply) ? Number(reply) : throwMalformedReply('an integer');
}

function parseId(reply: Value): string {
  return typeof reply === 'string' && isStreamId(reply) ? reply : throwMalformedReply('a stream ID');
}

function parseEntries(reply: Value): Entry[] {
  return parseList(reply)
    .map(parseList)
    .map((entry) => ({ id: parseId(entry[0]), fields: parseList(entry[1]).map(parseString) }));
}
