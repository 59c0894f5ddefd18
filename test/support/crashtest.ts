import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import type { Report } from '../../src/tools/crashtest/report.ts';
import { projectRoot } from './daemon.ts';
import { Program } from './program.ts';
import { createTempDirectory } from './temp-directory.ts';

/** A `millrace crashtest` process with its own TMPDIR, whose name needs shell quoting. */
export class Crashtest {
  readonly program: Program;
  readonly #tempDirectory = createTempDirectory(`millrace-test it's $x "a" `);

  constructor(args: readonly string[], env: NodeJS.ProcessEnv = {}) {
    const command = [process.execPath, join(projectRoot, 'dist', 'cli', 'main.js'), 'crashtest', '--seed', '1'];
    this.program = new Program([...command, ...args], { env: { ...process.env, TMPDIR: this.#tempDirectory, ...env } });
    // Use SIGTERM, because SIGKILL would leak the server process and the mount.
    onTestFinished(async () => void (await this.program.stop('SIGTERM')));
  }

  /** The random suffix of the temporary directory's name. */
  get uniqueName(): string {
    return this.#tempDirectory.slice(-6);
  }

  /** Waits for the exit, and checks that the work directory was removed. */
  async waitForExit() {
    const outcome = await this.program.exited;
    expect(readdirSync(this.#tempDirectory).filter((name) => name.startsWith('millrace'))).toEqual([]);
    return outcome;
  }
}

export async function runCrashtestReport(...args: string[]): Promise<Report> {
  const { code, stdout, stderr } = await new Crashtest(['--json', ...args]).waitForExit();
  expect(stdout, stderr).not.toBe('');
  const report: Report = JSON.parse(stdout);
  expect(code).toBe(report.passed ? 0 : 1);
  return report;
}

export function listViolationKinds({ violations }: Report): string[] {
  return Object.entries(violations).flatMap(([kind, count]) => (count > 0 ? kind : []));
}

/** Returns whether process `pid` exists and is not a zombie. */
export function isRunning(pid: number): boolean {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}
