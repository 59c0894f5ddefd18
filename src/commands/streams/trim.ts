import { createLinearModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { findStream } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import type { Store } from '../../types/store.ts';
import { findUnreferencedRuns, hasReferencesThrough } from '../../types/stream/references.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { estimateXtrim } from './costs.ts';
import { isReferenceFree, parseXtrimOptions, REFERENCE_USAGE, TRIM_USAGE, type TrimOptions } from './trim-options.ts';

function countExcessEntries({ entries }: Stream, { maxLength, minId, limit }: TrimOptions, added = 0): number {
  const excess = minId ? entries.countBelow(minId) : entries.length + added - (maxLength as number);
  return Math.max(0, limit ? Math.min(excess, limit) : excess);
}

/** Returns the number of entries removed. Trimming is exact even with `~`, because approximation saves no work. */
export function trimStream(store: Store, stream: Stream, options: TrimOptions): number {
  const count = countExcessEntries(stream, options);
  if (count === 0) return 0;
  const { length } = stream.entries;
  if (options.references === 'acked') {
    for (const [id, lastId] of findUnreferencedRuns(stream, count, options.minId))
      store.commit({ kind: 'cut', stream, id, lastId });
  } else {
    const id = stream.entries.getIdAtRank(count - 1);
    if (options.references === 'delref' && hasReferencesThrough(stream, id))
      store.commit({ kind: 'dropReferences', stream, id });
    store.commit({ kind: 'trim', stream, id });
  }
  return length - stream.entries.length;
}

export function isAtTrimThreshold(stream: Stream, options: TrimOptions): boolean {
  if (!options.hasStrategy || countExcessEntries(stream, options, 1) === 0) return false;
  return options.references !== 'acked' || findUnreferencedRuns(stream, 1, options.minId).length > 0;
}

function handleXtrim(request: Request, context: CommandContext): void {
  const options = parseXtrimOptions(request);
  options.validateOptions(true);
  const stream = findStream(context, request.getText(1));
  context.reply.writeInteger(stream ? trimStream(context.store, stream, options) : 0);
}

export const TRIM_COMMANDS: Command[] = [
  defineCommand('xtrim', -4, ['write'], handleXtrim, {
    keys: FIRST_KEY,
    usageClass: 'discard',
    help: [`<key> ${TRIM_USAGE} ${REFERENCE_USAGE}`, "Remove a stream's oldest entries."],
    costModel: createLinearModel(estimateXtrim, isReferenceFree),
  }),
];
