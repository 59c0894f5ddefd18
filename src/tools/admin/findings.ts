import { isUtf8 } from 'node:buffer';
import { type BitError, isRebuiltPage } from '../../log/bit-errors.ts';

/** A defect found in a file. */
export interface Finding {
  /**
   * An `unfinished write` is a torn tail, which was never acknowledged. A `flipped bit` is correctable. A `repairable
   * page` can be rebuilt from parity. `damage` is any other corruption.
   */
  readonly kind: 'damage' | 'flipped bit' | 'repairable page' | 'unfinished write';
  readonly file: string;
  readonly offset?: number;
  readonly bytes?: number;
  readonly problem: string;
  readonly preventsStartup: boolean;
}

export function createCorruptionFinding(
  file: string,
  problem: string,
  preventsStartup: boolean,
  location?: Pick<Finding, 'offset' | 'bytes'>,
): Finding {
  return { kind: 'damage', file, ...location, problem, preventsStartup };
}

export const isCorruption = ({ kind }: Finding): boolean => kind === 'damage';

export function describeBitError(error: BitError): Finding {
  const { fileName: file, offset, correctBytes } = error;
  if (!isRebuiltPage(error))
    return { kind: 'flipped bit', file, offset, problem: 'correctable single-bit error', preventsStartup: false };
  const problem = 'corrupt or missing page, which parity can rebuild';
  return { kind: 'repairable page', file, offset, bytes: correctBytes.length, problem, preventsStartup: false };
}

/** Binary data in JSON: a string if it is valid UTF-8, and otherwise base64. */
export type JsonBytes = string | { readonly base64: string };

export function toJsonBytes(text: string): JsonBytes {
  const bytes = Buffer.from(text, 'latin1');
  return isUtf8(bytes) ? bytes.toString() : { base64: bytes.toString('base64') };
}
