import type { Limits } from '../base/limits.ts';
import type { Command } from './command.ts';
import type { Request } from './request.ts';
import type { Session } from './session.ts';

const MAX_LOGGED_ARGUMENTS = 32;
const MAX_ARGUMENT_BYTES = 128;
const SECRET_SETTING = /pass|auth|secret|user/;

interface SlowCommand {
  readonly id: number;
  readonly atSeconds: number;
  readonly microseconds: number;
  readonly args: readonly string[];
  readonly address: string;
  readonly clientName: string;
}

export class SlowLog {
  private readonly limits: Limits;
  private readonly byId = new Map<number, SlowCommand>();
  private nextId = 0;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  get size(): number {
    return Math.min(this.byId.size, this.limits.slowLogEntries);
  }

  recordIfSlow(
    client: Session,
    command: Command<never>,
    request: Request,
    microseconds: number,
    hasFailed: boolean,
  ): void {
    const { slowCommandMicroseconds: threshold, slowLogEntries } = this.limits;
    // EXEC is skipped, because the commands of a transaction are recorded individually.
    if (threshold < 0 || microseconds < threshold || command.name === 'exec') return;
    const id = this.nextId++;
    this.byId.set(id, {
      id,
      atSeconds: Math.floor(client.store.nowMs / 1000),
      microseconds: Math.round(microseconds),
      args: formatArguments(command.name, request, hasFailed),
      address: client.transport.getConnectionInfo().address,
      clientName: client.name,
    });
    while (this.byId.size > slowLogEntries) this.byId.delete(this.nextId - this.byId.size);
  }

  listNewest(count: number): SlowCommand[] {
    const length = Math.min(count, this.size);
    return Array.from({ length }, (_, age) => this.byId.get(this.nextId - 1 - age) as SlowCommand);
  }

  clear(): void {
    this.byId.clear();
  }
}

function formatArguments(commandName: string, request: Request, hasFailed: boolean): string[] {
  const length = request.count > MAX_LOGGED_ARGUMENTS ? MAX_LOGGED_ARGUMENTS - 1 : request.count;
  const args = Array.from({ length }, (_, index) =>
    isSecret(commandName, request, index, hasFailed) ? '(redacted)' : truncateArgument(request, index),
  );
  return length < request.count ? [...args, `... (${request.count - length} more arguments)`] : args;
}

/** Returns whether argument `index` must be redacted. If `hasFailed` is true, a password may be at any index. */
function isSecret(commandName: string, request: Request, index: number, hasFailed: boolean): boolean {
  const getPrecedingKeyword = (distance: number): string =>
    index >= distance ? request.getKeyword(index - distance) : '';
  if (commandName === 'auth') return index > 0;
  if (commandName === 'hello')
    return hasFailed ? index > 0 : getPrecedingKeyword(1) === 'auth' || getPrecedingKeyword(2) === 'auth';
  return commandName === 'config|set' && (hasFailed ? index > 1 : SECRET_SETTING.test(getPrecedingKeyword(1)));
}

function truncateArgument(request: Request, index: number): string {
  const excess = request.getLength(index) - MAX_ARGUMENT_BYTES;
  if (excess <= 0) return request.getText(index);
  const start = request.starts[index];
  return `${request.source.bytes.toString('latin1', start, start + MAX_ARGUMENT_BYTES)}... (${excess} more bytes)`;
}
