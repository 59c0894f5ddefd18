/** Reads a process's CPU time, memory and disk writes from /proc. Results are undefined without /proc. */
import { readdirSync, readFileSync } from 'node:fs';
import { computeSum } from './statistics.ts';

/** USER_HZ, the unit of the times in /proc, which does not follow the kernel's own tick rate. */
const TICKS_PER_SECOND = 100;

function readProc(pid: number, file: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return undefined;
  }
}

/**
 * Returns the user and system time of process group `leader`, including all threads, running children (such as an AOF
 * rewrite) and exited children.
 */
export function readCpuSeconds(leader: number): number | undefined {
  if (!readProc(leader, 'stat')) return undefined;
  let ticks = 0;
  for (const pid of readdirSync('/proc').map(Number).filter(Number.isInteger)) {
    const stat = readProc(pid, 'stat') ?? '';
    // Count fields from the end of the process name, which may contain spaces and parentheses.
    const fields = stat
      .slice(stat.lastIndexOf(')') + 2)
      .split(' ')
      .map(Number);
    const [group, ownAndChildTimes] = [fields[2], fields.slice(11, 15)];
    if (group === leader) ticks += computeSum(ownAndChildTimes);
  }
  return ticks / TICKS_PER_SECOND;
}

export function readResidentBytes(pid: number): number | undefined {
  const match = /^VmRSS:\s+(\d+) kB/m.exec(readProc(pid, 'status') ?? '');
  return match ? Number(match[1]) * 1024 : undefined;
}

/**
 * Returns an I/O counter of `pid` and its exited children. `wchar` counts the bytes passed to write calls, sockets
 * included. `write_bytes` counts each dirtied folio of the page cache in full, however few of its blocks are written.
 */
export function readIoCounter(pid: number, counter: 'wchar' | 'write_bytes'): number | undefined {
  const match = new RegExp(`^${counter}: (\\d+)`, 'm').exec(readProc(pid, 'io') ?? '');
  return match ? Number(match[1]) : undefined;
}
