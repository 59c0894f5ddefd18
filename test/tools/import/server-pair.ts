import { join } from 'node:path';
import { expect } from 'vitest';
import { isError, type Reply, toFieldMap } from '../../../src/client/decoder.ts';
import type { Argument } from '../../../src/client/encoder.ts';
import type { Client } from '../../support/client.ts';
import { projectRoot } from '../../support/daemon.ts';
import { type ExitResult, Program } from '../../support/program.ts';
import type { Server } from '../../support/server.ts';
import { createTempDirectory } from '../../support/temp-directory.ts';

export function formatUrl({ port }: Server, credentials = ''): string {
  return `redis://${credentials}127.0.0.1:${port}`;
}

/** A source and a target server. All imports between them share one checkpoint file. */
export class ServerPair {
  readonly env: NodeJS.ProcessEnv = { ...process.env, XDG_STATE_HOME: createTempDirectory() };

  static async create(...starting: [Promise<Server>, Promise<Server>]): Promise<ServerPair> {
    const [from, to] = await Promise.all(starting);
    return new ServerPair(from, to, await from.connect(), await to.connect());
  }

  private constructor(
    readonly from: Server,
    readonly to: Server,
    readonly source: Client,
    readonly target: Client,
  ) {}

  startImport(flags: string[] = [], from = formatUrl(this.from), to = formatUrl(this.to)): Program {
    const main = join(projectRoot, 'dist', 'cli', 'main.js');
    return new Program([process.execPath, main, 'import', from, '--to', to, ...flags], { env: this.env });
  }

  runImport(...flags: string[]): Promise<ExitResult> {
    return this.startImport(flags).exited;
  }

  /** Runs an import, checks that the target equals the source, and returns the import's stdout. */
  async expectInSync(...flags: string[]): Promise<string> {
    const { code, stdout, stderr } = await this.runImport(...flags);
    expect(stdout + stderr).toContain('Verified');
    expect(code).toBe(0);
    expect(await readContents(this.target)).toEqual(await readContents(this.source));
    return stdout;
  }
}

/** Runs `commands` and expects no error reply. A string is split at spaces. */
export async function runCommands(client: Client, commands: (string | Argument[])[]): Promise<void> {
  const replies = await client.pipeline(commands.map((args) => (typeof args === 'string' ? args.split(' ') : args)));
  expect(replies.filter(isError)).toEqual([]);
}

export function buildAddCommands(key: string, first: number, last: number, value = 'v'): Argument[][] {
  return Array.from({ length: last - first + 1 }, (_, index) => [
    'XADD',
    key,
    `${first + index}-0`,
    'n',
    first + index,
    'f',
    value,
  ]);
}

/** Reads the importable state of the selected database, with different commands than import uses. */
export async function readContents(client: Client): Promise<Record<string, unknown>> {
  const callCommand = (...command: Argument[]) => {
    client.send(...command);
    return client.read('latin1');
  };
  const valuesByKey: Record<string, unknown> = {};
  for (const name of (await callCommand('KEYS', '*')) as string[]) {
    const key = Buffer.from(name, 'latin1');
    const type = await callCommand('TYPE', key);
    const expiresAt = await callCommand('PEXPIRETIME', key);
    if (type === 'string') valuesByKey[name] = [expiresAt, await callCommand('MGET', key)];
    if (type === 'zset')
      valuesByKey[name] = [expiresAt, await callCommand('ZRANGE', key, '-inf', '+inf', 'BYSCORE', 'WITHSCORES')];
    if (type === 'stream')
      valuesByKey[name] = [
        expiresAt,
        extractCopiedState(await callCommand('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0)),
      ];
  }
  return valuesByKey;
}

function extractCopiedState(reply: Reply) {
  const info = toFieldMap(reply);
  const groups = (info.groups as Reply[]).map(toFieldMap).map((group) => ({
    name: group.name,
    lastId: group['last-delivered-id'],
    rows: (group.pending as Reply[][]).map(([id, owner, , count]) => `${id} ${owner} ${count}`),
    consumers: (group.consumers as Reply[]).map((consumer) => toFieldMap(consumer).name),
  }));
  const counters = [info.length, info['last-generated-id'], info['entries-added'], info['max-deleted-entry-id']];
  return { counters, entries: (info.entries as Reply[][]).map((entry) => JSON.stringify(entry)), groups };
}
