import { ClientError } from '../../base/errors.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { parseIdArgument } from '../../execution/id-arguments.ts';
import type { Request } from '../../execution/request.ts';
import type { StreamId } from '../../index/stream-id.ts';

export const TRIM_USAGE = 'MAXLEN|MINID [=|~] <threshold> [LIMIT <count>]';

export function parseXtrimOptions(request: Request): TrimOptions {
  const options = new TrimOptions();
  for (let index = 2, next = 0; index < request.count; index = next) {
    next = options.parseOption(request, index);
    if (next === index) throw createSyntaxError();
  }
  return options;
}

export class TrimOptions {
  maxLength: number | undefined = undefined;
  minId: StreamId | undefined = undefined;
  /** The maximum number of entries to remove, or 0 for unlimited. */
  limit: number | undefined = undefined;
  references: ReferencePolicy | undefined = undefined;
  private isApproximate = false;

  get hasStrategy(): boolean {
    return this.maxLength !== undefined || this.minId !== undefined;
  }

  /** Returns the index after the trim option at `index`, or `index` if that argument is not a trim option. */
  parseOption(request: Request, index: number): number {
    const option = request.getKeyword(index);
    if (option === '') return index;
    if (!this.references && isReferencePolicy(option)) {
      this.references = option;
      return index + 1;
    }
    if (index + 1 === request.count) return index;
    if (option === 'limit') {
      this.limit = request.getInteger(index + 1);
      if (this.limit < 0) throw new ClientError('ERR The LIMIT argument must be >= 0.');
      return index + 2;
    }
    if (option !== 'maxlen' && option !== 'minid') return index;
    if (this.hasStrategy) {
      throw new ClientError('ERR syntax error, MAXLEN and MINID options at the same time are not compatible');
    }
    const canHaveOperator = index + 2 < request.count;
    this.isApproximate = canHaveOperator && request.isSymbol(index + 1, '~');
    const valueIndex =
      this.isApproximate || (canHaveOperator && request.isSymbol(index + 1, '=')) ? index + 2 : index + 1;
    if (option === 'minid') {
      this.minId = parseIdArgument(request, valueIndex);
    } else {
      this.maxLength = request.getInteger(valueIndex);
      if (this.maxLength < 0) throw new ClientError('ERR The MAXLEN argument must be >= 0.');
    }
    return valueIndex + 1;
  }

  validateOptions(mustTrim: boolean): void {
    if (this.limit && !this.hasStrategy) {
      throw new ClientError('ERR syntax error, LIMIT cannot be used without specifying a trimming strategy');
    }
    if (mustTrim && !this.hasStrategy)
      throw new ClientError('ERR syntax error, XTRIM must be called with a trimming strategy');
    if (this.limit !== undefined && !this.isApproximate) {
      throw new ClientError('ERR syntax error, LIMIT cannot be used without the special ~ option');
    }
  }
}

/** Whether deleting an entry keeps its pending rows, deletes them, or is skipped while a group references the entry. */
export type ReferencePolicy = 'keepref' | 'delref' | 'acked';

export const REFERENCE_USAGE = '[KEEPREF|DELREF|ACKED]';

export function isReferencePolicy(keyword: string): keyword is ReferencePolicy {
  return keyword === 'keepref' || keyword === 'delref' || keyword === 'acked';
}

/** Returns false if `request` may contain ACKED or DELREF, whose cost depends on the pending lists. */
export function isReferenceFree(request: Request): boolean {
  return request.isSymbol(2, '*') || !(request.hasKeyword('acked') || request.hasKeyword('delref'));
}
