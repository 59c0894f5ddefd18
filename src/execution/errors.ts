import { ClientError } from '../base/errors.ts';
import type { Request } from './request.ts';

/** The maximum number of bytes that Redis quotes from an unknown command's name, and from its arguments. */
const QUOTED_BYTES = 128;
const MAX_QUOTE_BYTES = 2048;

/** Truncates `text` at `maxBytes` or at the first NUL byte, as Redis's C strings do. */
export function truncateText(text: string, maxBytes = MAX_QUOTE_BYTES): string {
  return text.slice(0, maxBytes).split('\0', 1)[0];
}

export function quoteText(text: string, maxBytes?: number): string {
  return `'${truncateText(text, maxBytes)}'`;
}

export function createSyntaxError(): ClientError {
  return new ClientError('ERR syntax error');
}

export function createNoSuchKeyError(): ClientError {
  return new ClientError('ERR no such key');
}

export function createArityError(commandName: string): ClientError {
  return new ClientError(`ERR wrong number of arguments for '${commandName}' command`);
}

export function createUnknownCommandError(request: Request): ClientError {
  let quoted = '';
  for (let index = 1; index < request.count && quoted.length < QUOTED_BYTES; index++) {
    quoted += `${quoteText(request.getText(index), QUOTED_BYTES - quoted.length)} `;
  }
  const args = request.count > 1 ? `, with args beginning with: ${quoted}` : '';
  return new ClientError(`ERR unknown command ${quoteText(request.getText(0), QUOTED_BYTES)}${args}`);
}

export function createSubcommandSyntaxError(request: Request): ClientError {
  return createSubcommandError('unknown subcommand or wrong number of arguments for', request);
}

export function createSubcommandError(problem: string, request: Request): ClientError {
  const name = quoteText(request.getText(1), QUOTED_BYTES);
  return new ClientError(`ERR ${problem} ${name}. Try ${request.getText(0).toUpperCase()} HELP.`);
}
