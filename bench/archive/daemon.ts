/** Daemon commands and CLI tools for the archive scenarios. */
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expectEqual } from '../checks.ts';
import type { ControlClient } from '../control-client.ts';
import { createMillraceProgram } from '../programs.ts';
import type { Seaweed } from './seaweed.ts';

/** The timeout of MR.WAITARCHIVE. Must be less than the client's reply timeout. */
const WAIT_MS = 50_000;

export async function waitUntilArchived(client: ControlClient): Promise<void> {
  expectEqual('MR.WAITARCHIVE', await client.call('MR.WAITARCHIVE', WAIT_MS), 1);
}

export function getArchiveMetric(client: ControlClient, name: string): Promise<number> {
  return client.getInfoNumber('archive', `archive_${name}`);
}

/** Runs a subcommand of `millrace`, which must exit 0. */
export async function runTool({ env }: Seaweed, args: readonly string[]): Promise<void> {
  const [node, script] = createMillraceProgram('always').command;
  await promisify(execFile)(node, [script, ...args], { env });
}
