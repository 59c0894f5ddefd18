import { type Command, defineCommand, defineContainer, SECOND_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { findKey } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { UsageStats } from '../../keyspace/usage-stats.ts';

/** Replies with the key's exact contribution to `used_memory`. SAMPLES is validated and ignored. */
function handleMemoryUsage(request: Request, context: CommandContext): void {
  for (let index = 3; index < request.count; index += 2) {
    if (request.getKeyword(index) !== 'samples' || index + 1 === request.count || request.getInteger(index + 1) < 0)
      throw createSyntaxError();
  }
  const key = findKey(context, request.getText(2));
  if (!key) {
    context.reply.writeNil();
    return;
  }
  const usage = new UsageStats();
  usage.countKey(key, 1);
  context.reply.writeInteger(usage.memoryBytes);
}

export const MEMORY_COMMANDS: Command[] = [
  defineContainer('memory', 'Inspect memory usage.'),
  defineCommand('memory|usage', -3, ['readonly'], handleMemoryUsage, {
    keys: SECOND_KEY,
    keyAccess: 'name',
    help: ['<key> [SAMPLES <count>]', "Return a key's memory usage in bytes. A stream's entries are on disk."],
  }),
];
