import { getSystemErrorName } from 'node:util';
import { expect, test } from 'vitest';
import { getErrorCode, getErrorMessage, isCorruptionError, isDiskFull, isSystemError } from '../../src/base/errors.ts';

/** Creates an error for each of the two `code` values that Node may use for an `errno` that libuv cannot name. */
const createErrors = (errno: number) =>
  [getSystemErrorName(-errno), 'UNKNOWN'].map((code) =>
    Object.assign(new Error(`${code}: unknown error, write`), { code, errno: -errno }),
  );

test.runIf(process.platform === 'linux').each([
  [122, 'EDQUOT', true, false],
  [74, 'EBADMSG', false, true],
  [117, 'EUCLEAN', false, true],
  [116, 'ESTALE', false, false],
  [9999, 'EUNKNOWN', false, false],
])('errno %i is the system error %s', (errno, code, isFull, isCorrupt) => {
  for (const error of createErrors(errno)) {
    expect([getErrorCode(error), getErrorMessage(error)]).toEqual([code, `${code}: unknown error, write`]);
    expect([isSystemError(error), isDiskFull(error), isCorruptionError(error)]).toEqual([true, isFull, isCorrupt]);
  }
});

test.each([undefined, null, 'text', new TypeError('a bug')])('%s is not a system error', (value) => {
  expect([getErrorCode(value), isSystemError(value)]).toEqual([undefined, false]);
});
