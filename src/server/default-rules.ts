import { ClientError } from '../base/errors.ts';
import { fromBytes } from '../base/text.ts';
import { DefaultRules } from '../broker/default-rules.ts';
import { parsePolicy, parseRetention } from '../commands/broker/rule-options.ts';
import type { Configuration } from '../config/configuration.ts';
import { createConfigError } from '../config/directive.ts';
import { matchesGlob } from '../execution/glob.ts';

export function parseDefaultRules({ rules }: Configuration): DefaultRules {
  const defaults = new DefaultRules();
  for (const { name, args, origin } of rules) {
    const patternCount = name === 'retain' ? 1 : 2;
    if (args.length < patternCount) {
      throw createConfigError(
        origin,
        `${name} needs a pattern of keys${patternCount > 1 ? ', and then one of groups' : ''}`,
      );
    }
    const [key, group] = args.slice(0, patternCount).map((pattern) => (text: string) => matchesGlob(pattern, text));
    try {
      if (name === 'retain') defaults.retentions.push({ key, retention: parseRetention(args.slice(patternCount)) });
      else defaults.policies.push({ key, group, policy: parsePolicy(args.slice(patternCount)) });
    } catch (error) {
      if (!(error instanceof ClientError)) throw error;
      const subject = `${name} ${args.slice(0, patternCount).join(' ')}`;
      throw createConfigError(origin, fromBytes(`${subject}: ${error.message.replace(/^ERR /, '')}`));
    }
  }
  return defaults;
}
