import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from './client.ts';
import type { Server } from './server.ts';
import { matchesExpected, parseTranscript, type Step } from './transcript.ts';

const casesDirectory = join(import.meta.dirname, '..', 'cases');

/** The name of the player's own connection. It cannot collide with a transcript's one-letter connection names. */
const OBSERVER = 'observer';

export function readCases(): { name: string; source: string }[] {
  return readdirSync(casesDirectory)
    .filter((name) => name.endsWith('.txt'))
    .map((name) => ({ name, source: readFileSync(join(casesDirectory, name), 'utf8') }));
}

/** Runs transcript `source` against `server`, and returns a description of each mismatched reply. */
export async function playTranscript(source: string, server: Server): Promise<string[]> {
  const clients = new Map<string, Client>();
  const mismatches: string[] = [];

  async function getClient(connection: string): Promise<Client> {
    const client = clients.get(connection) ?? (await server.connect());
    clients.set(connection, client);
    return client;
  }

  async function playStep(step: Step): Promise<void> {
    if (step.kind === 'sleep') return sleep(step.durationMs);
    if (step.kind === 'crash') {
      clients.clear();
      return server.restart();
    }
    const client = await getClient(step.connection);
    if (step.kind !== 'receive') client.send(...step.command);
    if (step.kind === 'send') return (await getClient(OBSERVER)).waitForServerReads();

    const reply = await client.read();
    if (matchesExpected(reply, step.expected)) return;
    const expected = JSON.stringify(step.expected) ?? 'no error';
    mismatches.push(`line ${step.line}: ${step.text}\n  expected ${expected}\n  received ${JSON.stringify(reply)}`);
  }

  for (const step of parseTranscript(source)) {
    try {
      await playStep(step);
    } catch (error) {
      return [...mismatches, `line ${step.line}: ${step.text}\n  ${error}\n${server.program.stderr}`];
    }
  }
  return mismatches;
}
