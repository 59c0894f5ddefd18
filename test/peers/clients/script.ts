import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { Program } from '../../support/program.ts';
import type { Server } from '../../support/server.ts';
import { PASSWORD } from './access.ts';
import { requireProgram } from './required-programs.ts';

/**
 * Runs function `scenario` of the PHP or Python script `file`, and parses its last output line as JSON. When the script
 * prints `restart`, the daemon is killed and restarted, and the script then receives a newline.
 */
export async function runScript(file: string, scenario: string, daemon: Server, env: Record<string, string> = {}) {
  const interpreter = requireProgram(file.endsWith('.py') ? 'python3' : 'php');
  const program = new Program([interpreter, join(import.meta.dirname, 'scripts', file), scenario], {
    env: { ...process.env, PORT: String(daemon.port), PASSWORD, ...env },
  });
  let result = '';
  for await (const line of createInterface(program.child.stdout)) {
    result = line;
    if (line !== 'restart') continue;
    await daemon.restart();
    program.child.stdin.write('\n');
  }
  const { code, stdout, stderr } = await program.exited;
  if (code !== 0) throw new Error(`${file} ${scenario} failed:\n${stdout}${stderr}`);
  return JSON.parse(result);
}
