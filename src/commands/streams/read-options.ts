import { ClientError } from '../../base/errors.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import type { Request } from '../../execution/request.ts';

const OPTION_VALUES = new Map(Object.entries({ count: 1, block: 1, claim: 1, group: 2, noack: 0 }));

export function findReadKeys(request: Request): [number, number] {
  let index = 1;
  while (index < request.count && request.getKeyword(index) !== 'streams') {
    index += 1 + (OPTION_VALUES.get(request.getKeyword(index)) ?? 0);
  }
  return [index + 1, index + Math.max(0, (request.count - index - 1) >> 1)];
}

export class ReadOptions {
  count: number | undefined = undefined;
  /** The BLOCK timeout. A value of 0 blocks indefinitely. */
  blockMs: number | undefined = undefined;
  groupName: string | undefined = undefined;
  consumerName = '';
  noAck = false;
  /** The CLAIM option: pending entries that have been idle for this duration are returned before new entries. */
  claimIdleMs: number | undefined = undefined;
  readonly keys: string[] = [];
  /** The argument index of the first key's ID. */
  readonly firstIdIndex: number;

  constructor(request: Request, isGroupRead: boolean, { store, limits }: CommandContext) {
    let index = 1;
    while (index < request.count && request.getKeyword(index) !== 'streams') {
      const option = request.getKeyword(index);
      const values = OPTION_VALUES.get(option);
      if (values === undefined || index + values >= request.count) throw createSyntaxError();
      this.parseOption(option, request, index, isGroupRead, store.nowMs);
      index += 1 + values;
    }
    const remaining = request.count - index - 1;
    if (remaining <= 0) throw createSyntaxError();
    if (remaining % 2 === 1) {
      const [name, ids] = isGroupRead ? ['xreadgroup', "an ID or '>'"] : ['xread', "an ID, '+', or '$'"];
      throw new ClientError(`ERR Unbalanced '${name}' list of streams: for each stream key ${ids} must be specified.`);
    }
    if (isGroupRead && this.groupName === undefined) throw new ClientError('ERR Missing GROUP option for XREADGROUP');
    const { streamsPerRead } = limits;
    if (remaining / 2 > streamsPerRead) throw new ClientError(`ERR a read may name at most ${streamsPerRead} streams`);
    this.firstIdIndex = request.count - remaining / 2;
    while (++index < this.firstIdIndex) this.keys.push(request.getText(index));
  }

  private parseOption(option: string, request: Request, index: number, isGroupRead: boolean, nowMs: number): void {
    if (option === 'count') {
      const count = request.getInteger(index + 1);
      this.count = count > 0 ? count : undefined;
    } else if (option === 'block') {
      this.blockMs = request.getTimeoutMs(index + 1, nowMs);
    } else if (!isGroupRead) {
      const name = option.toUpperCase();
      throw new ClientError(`ERR The ${name} option is only supported by XREADGROUP. You called XREAD instead.`);
    } else if (option === 'noack') {
      this.noAck = true;
    } else if (option === 'claim') {
      this.claimIdleMs = request.getInteger(index + 1, 'ERR min-idle-time is not an integer or out of range');
      if (this.claimIdleMs < 0) throw new ClientError('ERR min-idle-time must be a positive integer');
    } else {
      this.groupName = request.getText(index + 1);
      this.consumerName = request.getText(index + 2);
    }
  }
}
