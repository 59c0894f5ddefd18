import type { ByteBuffer } from '../base/byte-buffer.ts';
import { getErrorCode, getErrorMessage, isCorruptionError } from '../base/errors.ts';
import { PAGE_BYTES } from './frame.ts';
import type { Segment } from './segment.ts';
import type { Segments } from './segments.ts';

/** Whether `error` indicates corruption or a missing file. Other errors, such as `EMFILE`, are transient. */
export function isPermanentReadError(error: unknown): boolean {
  return isCorruptionError(error) || getErrorCode(error) === 'ENOENT';
}

/**
 * Reads `length` bytes from `offset` of `segment` into the empty `buffer`. After a permanent read error, reads each
 * page separately and returns the error message.
 */
export async function readAroundFaults(
  segments: Segments,
  segment: Segment,
  buffer: ByteBuffer,
  length: number,
  offset: number,
): Promise<string | undefined> {
  const describeFault = (error: unknown): string => {
    if (!isPermanentReadError(error)) throw error;
    return getErrorMessage(error);
  };
  try {
    buffer.reserve(length);
    buffer.length = await segments.read(segment, buffer.slice(0, length), offset);
    return undefined;
  } catch (error) {
    const reason = describeFault(error);
    buffer.appendZeros(length);
    for (let start = 0; start < length; start += PAGE_BYTES) {
      const page = buffer.slice(start, Math.min(length, start + PAGE_BYTES));
      await segments.read(segment, page, offset + start).catch(describeFault);
    }
    return reason;
  }
}
