// A minimal server for the crash test, with one injected bug: `mock-server.ts PORT DIR BUG`. Each change is appended to
// a journal before the reply, so without a bug the server survives a kill.
import { appendFileSync, existsSync, readFileSync, truncateSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { FrameDecoder, type Reply, toReply } from '../../../src/client/decoder.ts';

const [port, dir, bug] = process.argv.slice(2);
const journal = join(dir, 'journal');
const isRestart = existsSync(journal);
const WRITE_COMMANDS = ['XGROUP', 'XADD', 'XREADGROUP', 'XACK', 'XCLAIM', 'XDEL', 'XTRIM'];

/** A stream whose entry IDs are stored as numbers. Replies append `-0` to each. */
interface Stream {
  entries: Map<number, string[]>;
  pending: Map<number, [consumer: string, deliveries: number]>;
  lastId: number;
  lastDeliveredId: number;
}

const streams = new Map<string, Stream>();
const parseId = (id: string) => Number.parseInt(id.replace('(', ''), 10);

function getRowsAfter<T>(rows: Map<number, T>, id: number, count: string): Array<[number, T]> {
  return [...rows].filter(([other]) => other > id).slice(0, Number(count));
}

function executeCommand([name, ...args]: string[]): Reply {
  const key = args[{ XGROUP: 1, XINFO: 1, XREADGROUP: 8 }[name] ?? 0];
  if (name === 'XGROUP') streams.set(key, { entries: new Map(), pending: new Map(), lastId: 0, lastDeliveredId: 0 });
  const stream = streams.get(key);
  if (!stream) return name === 'XRANGE' ? [] : 0;
  const { entries, pending } = stream;
  const toEntryReply = (id: number) => [`${id}-0`, entries.get(id) ?? null];
  switch (name) {
    case 'XADD':
      stream.lastId += 2;
      entries.set(stream.lastId, args.slice(2));
      return `${stream.lastId}-0`;
    case 'XREADGROUP': {
      const ids = getRowsAfter(entries, stream.lastDeliveredId, args[4]).map(([id]) => id);
      for (const id of ids) pending.set(id, [args[2], 1]);
      stream.lastDeliveredId = ids.at(-1) ?? stream.lastDeliveredId;
      return ids.length === 0 ? null : [[key, ids.map(toEntryReply)]];
    }
    case 'XCLAIM': {
      const ids = args.slice(4).map(parseId);
      for (const id of ids) pending.set(id, [args[2], (pending.get(id)?.[1] ?? 0) + 1]);
      return ids.map(toEntryReply);
    }
    case 'XACK':
      return args.slice(2).filter((id) => pending.delete(parseId(id))).length;
    case 'XDEL':
      return args.slice(1).filter((id) => entries.delete(parseId(id))).length;
    case 'XTRIM':
      return [...entries.keys()].filter((id) => id < parseId(args[2]) && entries.delete(id)).length;
    case 'XRANGE': {
      const ids = getRowsAfter(entries, parseId(args[1]), args[4]).map(([id]) => id);
      return bug === 'cannot-read' && isRestart && ids.includes([...entries.keys()][1])
        ? { error: 'ERR bad checksum' }
        : ids.map(toEntryReply);
    }
    case 'XPENDING':
      return getRowsAfter(pending, parseId(args[2]), args[4]).map(([id, [owner, count]]) => [
        `${id}-0`,
        owner,
        0,
        count,
      ]);
    case 'XINFO':
      return [['name', 'workers', 'last-delivered-id', `${stream.lastDeliveredId}-0`]];
    default:
      return 1;
  }
}

function replayJournal(): void {
  const text = readFileSync(journal, 'latin1');
  const lines = text.split('\n').slice(0, -1);
  let isCorrupt = false;
  truncateSync(journal, text.lastIndexOf('\n') + 1);
  for (const line of lines) {
    const record = line.slice(0, line.lastIndexOf(' '));
    if (line !== appendChecksum(record)) {
      isCorrupt = true;
      if (bug === 'exits-on-corruption') process.exit(1);
      continue;
    }
    const command = JSON.parse(record);
    if (!(bug === 'drops-acknowledgements' && command[0] === 'XACK')) executeCommand(command);
  }
  // These two bugs discard all streams, so their effect does not depend on the offset of the corruption.
  if (isCorrupt && bug === 'hides-corruption') streams.clear();
  if (isCorrupt && bug === 'truncates-journal') {
    console.log('truncated the journal');
    streams.clear();
  }
}

function injectBug(stream: Stream): void {
  const [id, fields] = [...stream.entries][1];
  if (bug === 'loses-entry') stream.entries.delete(id);
  if (bug === 'alters-entry') stream.entries.set(id, [...fields.slice(0, -1), `${fields.at(-1)}!`]);
  if (bug === 'duplicates-entry') stream.entries.set(stream.lastId + 1, fields);
}

function appendChecksum(record: string): string {
  return `${record} ${crc32(record)}`;
}

function encodeReply(reply: Reply): string {
  if (reply === null) return '*-1\r\n';
  if (Array.isArray(reply)) return `*${reply.length}\r\n${reply.map(encodeReply).join('')}`;
  if (typeof reply === 'string') return `$${reply.length}\r\n${reply}\r\n`;
  return typeof reply === 'number' ? `:${reply}\r\n` : `-${(reply as { error: string }).error}\r\n`;
}

function handleCommand(command: string[]): Reply {
  if (bug === 'has-no-groups' && command[0] === 'XREADGROUP') return { error: 'ERR unknown command' };
  if (bug === 'delivers-nothing' && command[0] === 'XREADGROUP') return null;
  const reply = executeCommand(command);
  if (reply && WRITE_COMMANDS.includes(command[0]))
    appendFileSync(journal, `${appendChecksum(JSON.stringify(command))}\n`, 'latin1');
  return reply;
}

if (isRestart) {
  if (bug === 'never-recovers') throw new Error('cannot recover');
  replayJournal();
  const stream = streams.get('crashtest:busy-1');
  if (stream) injectBug(stream);
}

createServer({ noDelay: true }, (socket) => {
  const decoder = new FrameDecoder();
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    const commands = decoder.push(chunk).map((frame) => toReply(frame, 'latin1') as string[]);
    socket.write(commands.map((command) => encodeReply(handleCommand(command))).join(''), 'latin1');
  });
}).listen(Number(port), '127.0.0.1');
