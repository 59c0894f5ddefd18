// A transcript pins behaviour as commands and replies, one per line:
//
//   # comment
//   a> XADD s * k "two words"    send on connection a (any letter) and wait for the reply
//   a& XREAD BLOCK 0 ...         send without waiting
//   a<                           wait for a's next reply
//   = JSON                       the reply expected of the line above; without it, anything but an error
//   ! sleep 50                   milliseconds
//   ! crash                      SIGKILL the server and start it on the same directory; connections are reopened
//
// A quoted argument is a JSON string. Replies are strings, numbers, null, arrays, {"error": text} and
// {"map": [key, value, ...]}. In an expectation "<int>", "<id>" and "<any>" match by kind, and a string that ends in
// "..." matches by prefix.

import { isError, type Reply } from '../../src/client/decoder.ts';

type Action =
  | { kind: 'call'; connection: string; command: string[]; expected?: Reply }
  | { kind: 'send'; connection: string; command: string[] }
  | { kind: 'receive'; connection: string; expected?: Reply }
  | { kind: 'sleep'; durationMs: number }
  | { kind: 'crash' };

export type Step = Action & { line: number; text: string };

export function parseTranscript(source: string): Step[] {
  const steps: Step[] = [];
  for (const [index, rawText] of source.split('\n').entries()) {
    const text = rawText.trim();
    if (text === '' || text.startsWith('#')) continue;
    try {
      if (text.startsWith('=')) attachExpectation(steps.at(-1), JSON.parse(text.slice(1)));
      else steps.push({ ...parseAction(text), line: index + 1, text });
    } catch (cause) {
      throw new Error(`Cannot parse line ${index + 1}: ${text}`, { cause });
    }
  }
  return steps;
}

function attachExpectation(step: Step | undefined, expected: Reply): void {
  if ((step?.kind !== 'call' && step?.kind !== 'receive') || 'expected' in step) {
    throw new Error('An expectation must follow a line that waits for a reply');
  }
  step.expected = expected;
}

function parseAction(text: string): Action {
  if (text === '! crash') return { kind: 'crash' };
  if (/^! sleep \d+$/.test(text)) return { kind: 'sleep', durationMs: Number(text.split(' ')[2]) };
  if (/^[a-z]<$/.test(text)) return { kind: 'receive', connection: text[0] };
  if (!/^[a-z][>&] /.test(text)) throw new Error('Unknown kind of line');
  const tokens = text.slice(3).match(/"(?:[^"\\]|\\.)*"|\S+/g) ?? [];
  const command = tokens.map((token) => (token.startsWith('"') ? JSON.parse(token) : token));
  return { kind: text[1] === '>' ? 'call' : 'send', connection: text[0], command };
}

export function formatCommand(command: readonly string[]): string {
  return command.map((token) => (/^[!#-~]+$/.test(token) ? token : JSON.stringify(token))).join(' ');
}

export function matchesExpected(actual: Reply, expected: Reply | undefined): boolean {
  if (expected === undefined) return !isError(actual);
  if (expected === '<any>') return true;
  if (expected === '<int>') return Number.isInteger(actual);
  if (expected === '<id>') return typeof actual === 'string' && /^\d+-\d+$/.test(actual);
  if (typeof expected === 'string' && expected.endsWith('...')) {
    return typeof actual === 'string' && actual.startsWith(expected.slice(0, -3));
  }
  if (typeof expected !== 'object' || expected === null) return actual === expected;
  if (typeof actual !== 'object' || actual === null) return false;
  if (Array.isArray(expected)) {
    if (!Array.isArray(actual) || actual.length !== expected.length) return false;
    return expected.every((item, index) => matchesExpected(actual[index], item));
  }
  if (Array.isArray(actual)) return false;
  if ('error' in expected) return 'error' in actual && matchesExpected(actual.error, expected.error);
  return 'map' in actual && matchesExpected(actual.map, expected.map);
}
