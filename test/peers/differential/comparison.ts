import { type Frame, toReply } from '../../../src/client/decoder.ts';
import { encodeCommand } from '../../../src/client/encoder.ts';
import { Client } from '../../support/client.ts';
import type { Server } from '../../support/server.ts';
import { formatCommand } from '../../support/transcript.ts';
import { canonicalizeReply, sortPushes } from './canonical.ts';
import { describeFrame, getItems, matchesExpectation } from './expectation.ts';
import { applyKnownDifferences, getReferenceQueries } from './known-differences.ts';
import { KEYS } from './names.ts';
import type { Step } from './steps.ts';
import { createPlaceholderResolver } from './stream-commands.ts';

const HELLO_3 = ['HELLO', '3'];
const HANDSHAKES = { b: [HELLO_3], c: [['SELECT', '1']], q: [HELLO_3], x: [HELLO_3] };
const SUBSCRIBERS = ['p', 'q'];
/** The daemon reads its clock once per batch of commands. */
const CLOCK_RESOLUTION_MS = 20;
const END_MARKER = 'end of frames';

const READ_ALL_COMMANDS = KEYS.flatMap((key) => [
  ['XINFO', 'STREAM', key, 'FULL', 'COUNT', '0'],
  ['ZRANGE', key, '0', '-1', 'WITHSCORES'],
  ['GET', key],
  ['PEXPIRETIME', key],
]);

/** A value for millrace and the corresponding value for Redis. */
type ServerPair<T> = [millrace: T, redis: T];

interface Connection {
  clients: ServerPair<Client>;
  ids: ServerPair<string>;
  /** The blocking command whose reply has not been read yet. */
  blockedRead?: string[];
}

async function sendCommands(client: Client, commands: string[][], replyCount = commands.length): Promise<Frame[]> {
  client.socket.write(Buffer.concat(commands.map(encodeCommand)));
  const frames: Frame[] = [];
  while (frames.length < replyCount) frames.push(await client.readFrame());
  return frames;
}

/** Sends `commands`, and returns every frame up to their last reply, including pushes. */
async function readAllFrames(client: Client, commands: string[][]): Promise<Frame[]> {
  const frames = await sendCommands(client, [...commands, ['PING', END_MARKER]], 0);
  for (;;) {
    const frame = await client.readFrame();
    if ([toReply(frame)].flat().at(-1) === END_MARKER) return frames;
    frames.push(frame);
  }
}

/** Returns the distinct keys of a complete SCAN iteration, or the error reply. */
async function scanToEnd(client: Client, command: string[]): Promise<Frame> {
  const keys = new Map<string, Frame>();
  for (let next = command; ;) {
    const [reply] = await sendCommands(client, [next]);
    if (!reply.items) return reply;
    const [cursor, pageKeys] = reply.items;
    for (const key of getItems(pageKeys)) keys.set(String(key.bytes), key);
    if (toReply(cursor) === '0') return { type: '*', items: [...keys.values()] };
    next = command.with(1, String(cursor.bytes));
  }
}

/** Runs the same steps on both servers, and throws a transcript at the first difference. */
export class Comparison {
  /** The number of generated commands that were compared. */
  commandCount = 0;
  readonly #servers: ServerPair<Server>;
  readonly #connections = new Map<string, Connection>();
  readonly #transcript: (string | [prompt: string, command: string[]])[] = [];
  readonly #startedAtMs = Date.now();
  readonly #resolvePlaceholders = createPlaceholderResolver();

  constructor(daemon: Server, redis: Server) {
    this.#servers = [daemon, redis];
  }

  async run(steps: Step[]): Promise<void> {
    try {
      await this.#runPipeline('a', [['FLUSHALL']]);
      for (const step of steps) await this.#runStep(step);
      await this.#drainConnections();
      await this.#compareKeyspace();
    } catch (error) {
      const lines = this.#transcript.map((line) =>
        Array.isArray(line) ? `${line[0]} ${formatCommand(line[1])}` : line,
      );
      const { isRunning, stderr } = this.#servers[0].program;
      throw new Error(`millrace and Redis differ:\n${lines.join('\n')}\n${error}\n${isRunning ? '' : stderr}`);
    } finally {
      this.#closeConnections();
    }
  }

  #runStep(step: Step): Promise<void> {
    if (step.kind === 'crash') return this.#crashServer(step.afterSave);
    if (step.kind === 'unblock') return this.#finishBlockingRead(step.connection, step.reason);
    const commands = ('commands' in step ? step.commands : [step.command]).map(this.#resolvePlaceholders);
    this.commandCount += commands.length;
    switch (step.kind) {
      case 'pipeline':
        return this.#runPipeline(step.connection, commands);
      case 'subscriber':
        return this.#runSubscriberStep(step.connection, commands);
      case 'block':
        return this.#startBlockingRead(step.connection, commands[0]);
      case 'scan':
        return this.#compareScan(step.connection, commands[0]);
      case 'auto-ID add':
        return this.#compareAutoIdAdd(step.connection, commands[0]);
    }
  }

  async #runPipeline(name: string, commands: string[][]): Promise<void> {
    const [millrace, redis] = await this.#getClients(`${name}>`, commands);
    const referenceQueries = commands.map(getReferenceQueries);
    const withQueries = commands.flatMap((command, index) => [...referenceQueries[index], command]);
    const [actual, reference] = await Promise.all([sendCommands(millrace, commands), sendCommands(redis, withQueries)]);
    const queued: string[][] = [];
    for (const [index, command] of commands.entries()) {
      const referenceReplies = reference.splice(0, referenceQueries[index].length);
      const expected = reference.shift() as Frame;
      if (expected.type === '+' && toReply(expected) === 'QUEUED') queued.push(command);
      if (command[0] === 'EXEC' && expected.items && actual[index].items?.length === queued.length) {
        for (const [queuedIndex, queuedCommand] of queued.entries())
          this.#compareReply(queuedCommand, getItems(actual[index])[queuedIndex], expected.items[queuedIndex]);
      }
      this.#compareReply(command, actual[index], expected, referenceReplies);
    }
  }

  async #runSubscriberStep(name: string, commands: string[][]): Promise<void> {
    const isTransaction = commands[0]?.[0] === 'MULTI';
    for (const part of isTransaction ? [commands] : commands.map((command) => [command]))
      await this.#compareFrames(name, part);
  }

  /** Sends `commands` on connection `name` of both servers, and compares the replies and any preceding pushes. */
  async #compareFrames(name: string, commands: string[][]): Promise<void> {
    const clients = await this.#getClients(`${name}>`, commands);
    const [actual, expected] = await Promise.all(clients.map((client) => readAllFrames(client, commands)));
    const queued = commands.slice(1, -1);
    for (const frames of [actual, expected]) {
      sortPushes(commands, frames);
      const results = frames.findLast(({ type }) => type === '*')?.items;
      if (results?.length === queued.length)
        for (const [index, queuedCommand] of queued.entries()) canonicalizeReply(queuedCommand, results[index]);
    }
    if (commands.length === 1 && actual.length === expected.length) {
      this.#compareReply(commands[0], actual.pop() as Frame, expected.pop() as Frame);
    }
    this.#compareReply(['frames'], { type: '*', items: actual }, { type: '*', items: expected });
  }

  /**
   * Sends the blocking `command` to both servers, pipelined with a PING whose reply proves that `command` has executed.
   */
  async #startBlockingRead(name: string, command: string[]): Promise<void> {
    await this.#finishBlockingRead(name, 'TIMEOUT');
    const clients = await this.#getClients(`${name}&`, [command]);
    await Promise.all(clients.map((client) => sendCommands(client, [['PING'], command], 1)));
    (this.#connections.get(name) as Connection).blockedRead = command;
  }

  /** Compares the replies to the blocking read on connection `name`, after a CLIENT UNBLOCK with `reason`. */
  async #finishBlockingRead(name: string, reason: string): Promise<void> {
    const connection = this.#connections.get(name);
    if (!connection?.blockedRead) return;
    const { clients, ids, blockedRead } = connection;
    connection.blockedRead = undefined;
    const createUnblockCommand = (id: string) => ['CLIENT', 'UNBLOCK', id, reason];
    const callers = await this.#getClients('a>', [createUnblockCommand(name)]);
    this.#transcript.push(`${name}<`);
    const [actual, expected] = await Promise.all(
      callers.map(async (caller, serverIndex) => [
        ...(await sendCommands(caller, [createUnblockCommand(ids[serverIndex])])),
        await clients[serverIndex].readFrame(),
      ]),
    );
    this.#compareReply(blockedRead, actual[1], expected[1]);
    this.#compareReply(createUnblockCommand(name), actual[0], expected[0]);
  }

  async #compareScan(name: string, command: string[]): Promise<void> {
    const clients = await this.#getClients(`${name}>`, [command]);
    const [actual, expected] = await Promise.all(clients.map((client) => scanToEnd(client, command)));
    this.#compareReply(['KEYS'], actual, expected);
  }

  /** If millrace generates the ID from its clock, Redis receives that ID instead of `*`. */
  async #compareAutoIdAdd(name: string, command: string[]): Promise<void> {
    const [millrace, redis] = await this.#getClients(`${name}>`, [command]);
    const [actual] = await sendCommands(millrace, [command]);
    const id = String(actual.bytes);
    const ms = Number.parseInt(id, 10);
    const isFromClock = ms >= this.#startedAtMs - CLOCK_RESOLUTION_MS && ms <= Date.now();
    const [expected] = await sendCommands(redis, [isFromClock ? command.with(command.indexOf('*'), id) : command]);
    this.#compareReply(command, actual, expected);
  }

  /** Kills and restarts only millrace, whose recovered state must equal that of Redis. */
  async #crashServer(afterSave: boolean): Promise<void> {
    await this.#drainConnections();
    if (afterSave) await this.#runPipeline('a', [['SAVE']]);
    this.#transcript.push('! crash');
    this.#closeConnections();
    await this.#servers[0].restart();
    await this.#compareKeyspace();
  }

  async #drainConnections(): Promise<void> {
    for (const name of this.#connections.keys()) {
      await (SUBSCRIBERS.includes(name)
        ? this.#compareFrames(name, [['RESET']])
        : this.#finishBlockingRead(name, 'TIMEOUT'));
    }
  }

  async #compareKeyspace(): Promise<void> {
    for (const name of ['a', 'c']) await this.#runPipeline(name, READ_ALL_COMMANDS);
  }

  #compareReply(command: string[], actual: Frame, expected: Frame, referenceReplies: Frame[] = []): void {
    canonicalizeReply(command, actual);
    canonicalizeReply(command, expected);
    applyKnownDifferences(command, expected, {
      referenceReplies,
      clockToleranceMs: Date.now() - this.#startedAtMs + CLOCK_RESOLUTION_MS,
    });
    if (matchesExpectation(actual, expected)) return;
    throw new Error(
      `${formatCommand(command)}\nexpected ${describeFrame(expected)}\nreceived ${describeFrame(actual)}`,
    );
  }

  /** Appends `commands` to the transcript. The first character of `prompt` is the connection's name. */
  async #getClients(prompt: string, commands: string[][]): Promise<ServerPair<Client>> {
    const { clients } = this.#connections.get(prompt[0]) ?? (await this.#connect(prompt[0]));
    for (const command of commands) this.#transcript.push([prompt, command]);
    return clients;
  }

  async #connect(name: string): Promise<Connection> {
    const handshake: string[][] = HANDSHAKES[name] ?? [];
    for (const command of handshake) this.#transcript.push([`${name}>`, command]);
    const clients = await Promise.all(this.#servers.map(({ port }) => Client.open(port)));
    const replies = await Promise.all(clients.map((client) => client.pipeline([['CLIENT', 'ID'], ...handshake])));
    const connection = { clients, ids: replies.map(([id]) => String(id)) } as Connection;
    this.#connections.set(name, connection);
    return connection;
  }

  #closeConnections(): void {
    for (const { clients } of this.#connections.values()) for (const client of clients) client.close();
    this.#connections.clear();
  }
}
