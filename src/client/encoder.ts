// Encodes RESP commands. A byte string has one character per byte (latin1).
import { toBytes } from '../base/text.ts';

/** A command whose string arguments are byte strings. */
export type Command = readonly (string | number | bigint)[];
export type Argument = string | number | Buffer;

export interface EncodedCommands {
  readonly bytes: Buffer;
  readonly count: number;
}

export function encodeBulkString(argument: Command[number]): string {
  const text = String(argument);
  return `$${text.length}\r\n${text}\r\n`;
}

/** Returns a byte string. `extraCount` is the number of encoded arguments that the caller will append. */
export function formatCommand(command: Command, extraCount = 0): string {
  let text = `*${command.length + extraCount}\r\n`;
  for (const argument of command) text += encodeBulkString(argument);
  return text;
}

export function encodeCommands(commands: readonly Command[]): EncodedCommands {
  let text = '';
  for (const command of commands) text += formatCommand(command);
  return { bytes: Buffer.from(text, 'latin1'), count: commands.length };
}

/** Encodes the strings in `args` as UTF-8, and the buffers unchanged. */
export function encodeCommand(args: readonly Argument[]): Buffer {
  return encodeCommands([args.map((arg) => (Buffer.isBuffer(arg) ? arg.toString('latin1') : toBytes(String(arg))))])
    .bytes;
}
