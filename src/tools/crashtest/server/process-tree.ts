// Tracks every descendant of a shell command, including forks and daemons. A member is either in the shell's session,
// or has inherited fd 3, which refers to a deleted marker file.

import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, unlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isSystemError, OperatorError } from '../../../base/errors.ts';
import { Subprocess, sendSignal } from '../../../base/subprocess.ts';
import { waitUntil } from '../../../base/wait-until.ts';

const KILL_TIMEOUT_MS = 60_000;

export class ProcessTree {
  readonly shell: Subprocess;
  private readonly marker = `process-tree-${randomUUID()}`;
  /** Caches the members outside the session, because /proc omits the descriptors of an exiting process. */
  private readonly detachedMembers = new Set<string>();
  private hasExited = false;

  constructor(command: string, env: NodeJS.ProcessEnv, outputPath: string) {
    const markerPath = join(dirname(outputPath), this.marker);
    const [output, marker] = [outputPath, markerPath].map((path) => openSync(path, 'w', 0o600));
    unlinkSync(markerPath);
    this.shell = new Subprocess(['/bin/sh', '-c', command], {
      env,
      detached: true,
      stdio: ['ignore', output, output, marker],
    });
    for (const descriptor of [output, marker]) closeSync(descriptor);
  }

  get isAlive(): boolean {
    this.hasExited ||= !this.shell.isRunning && this.listPids().length === 0;
    return !this.hasExited;
  }

  requestStop(): void {
    if (this.isAlive) for (const pid of this.listPids()) sendSignal(pid, 'SIGTERM');
  }

  /** Sends SIGKILL to every process in the tree. Resolves after all of them have closed their files. */
  async kill(): Promise<void> {
    // Kill the process group first, because the server could complete its writes during a scan of /proc.
    void this.shell.stopGroup('SIGKILL');
    const killMembers = () => {
      if (!this.isAlive) return true;
      for (const pid of this.listPids()) sendSignal(pid, 'SIGKILL');
      return false;
    };
    if (!(await waitUntil(killMembers, { timeoutMs: KILL_TIMEOUT_MS })))
      throw new OperatorError(`server processes still run after SIGKILL: ${this.listPids().join(' ')}`);
  }

  /** Lists the PIDs of the members. Outside Linux, the list contains only the negated process group ID. */
  private listPids(): number[] {
    const leader = this.shell.child.pid;
    if (leader === undefined) return [];
    if (process.platform !== 'linux') return sendSignal(-leader, 0) ? [-leader] : [];
    return readdirSync('/proc')
      .map(Number)
      .filter((pid) => pid > 0 && this.isMember(pid, leader));
  }

  private isMember(pid: number, leader: number): boolean {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
      const { 0: state, 3: session, 17: threads, 19: startTime } = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      // A zombie's files stay open until its last thread ends.
      if (state === 'Z' && Number(threads) <= 1) return false;
      const identity = `${pid} ${startTime}`;
      if (Number(session) === leader || this.detachedMembers.has(identity)) return true;
      if (!readlinkSync(`/proc/${pid}/fd/3`).includes(this.marker)) return false;
      this.detachedMembers.add(identity);
      return true;
    } catch (error) {
      // The process has exited, has no fd 3, or belongs to another user.
      if (isSystemError(error)) return false;
      throw error;
    }
  }
}
