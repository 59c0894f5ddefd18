import { ClientError } from '../../base/errors.ts';
import type { Command } from '../../execution/command.ts';
import { defineCommand } from '../../execution/command.ts';
import type { BlockingRead, CommandContext } from '../../execution/context.ts';
import { parseIdArgument } from '../../execution/id-arguments.ts';
import { findStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { compareIds, StreamId } from '../../index/stream-id.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { findReadKeys, ReadOptions } from './read-options.ts';
import {
  readOrBlock,
  replyWithResults,
  requireNextIntact,
  type StreamResult,
  selectEntriesAfter,
} from './read-results.ts';

class StreamRead implements BlockingRead {
  readonly keys: readonly string[];
  readonly groupName = undefined;
  private readonly context: CommandContext;
  private readonly count: number;
  private readonly starts: Array<StreamId | undefined>;
  /** Maps each key to its indexes in `keys`, which may contain duplicates. Built by the first `isReady` call. */
  private indexesByKey: Map<string, number[]> | undefined = undefined;

  constructor(request: Request, context: CommandContext, { keys, count, firstIdIndex }: ReadOptions) {
    this.keys = keys;
    this.context = context;
    this.count = count ?? Infinity;
    this.starts = keys.map((key, index) => parseStartId(request, firstIdIndex + index, findStream(context, key)));
  }

  tryRead(): boolean {
    const { context, keys, count } = this;
    const results: StreamResult[] = [];
    const streams = keys.map((key) => findStream(context, key));
    streams.forEach((stream, index) => {
      if (!stream) return;
      const after = this.getStartId(stream, index);
      requireNextIntact(context, stream, after);
      const selection = selectEntriesAfter(context, stream, after, count, keys.length);
      if (selection) results.push([keys[index], selection]);
    });
    return replyWithResults(context.reply, results);
  }

  isReady(key: string): boolean {
    const stream = findStream(this.context, key);
    const lastId = stream?.entries.getLast()?.id;
    if (!stream || !lastId) return false;
    this.indexesByKey ??= Map.groupBy(this.keys.keys(), (index) => this.keys[index]);
    const indexes = this.indexesByKey.get(key) ?? [];
    return indexes.some((index) => compareIds(lastId, this.getStartId(stream, index)) > 0);
  }

  private getStartId({ entries }: Stream, keyIndex: number): StreamId {
    return this.starts[keyIndex] ?? entries.getLast()?.id.previous() ?? StreamId.MIN;
  }
}

function handleXread(request: Request, context: CommandContext): void {
  const options = new ReadOptions(request, false, context);
  readOrBlock(context, new StreamRead(request, context, options), options.blockMs);
}

/** Returns the exclusive start ID, or undefined for `+`, which `getStartId` resolves at each read attempt. */
function parseStartId(request: Request, index: number, stream: Stream | undefined): StreamId | undefined {
  if (request.isSymbol(index, '$')) return stream?.lastId ?? StreamId.MIN;
  if (request.isSymbol(index, '+')) return undefined;
  if (!request.isSymbol(index, '>')) return parseIdArgument(request, index);
  throw new ClientError(
    'ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.',
  );
}

export const XREAD_COMMANDS: Command[] = [
  defineCommand('xread', -4, ['readonly', 'blocking', 'movablekeys'], handleXread, {
    findKeys: findReadKeys,
    help: [
      '[COUNT <count>] [BLOCK <ms>] STREAMS <key> [<key> ...] <id> [<id> ...]',
      'Read the entries after the given IDs, optionally blocking.',
    ],
  }),
];
