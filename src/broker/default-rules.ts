import type { Policy, Retention } from '../types/stream/rules.ts';

type NameMatcher = (name: string) => boolean;

/** In a rule's `deadLetterKey`, this placeholder is replaced by the source stream's key. */
const KEY_PLACEHOLDER = '{key}';

/** The configured rules for new streams and groups. The last matching rule applies. */
export class DefaultRules {
  readonly retentions: Array<{ key: NameMatcher; retention: Retention | undefined }> = [];
  readonly policies: Array<{ key: NameMatcher; group: NameMatcher; policy: Policy | undefined }> = [];

  findRetention(key: string): Retention | undefined {
    return this.retentions.findLast((rule) => rule.key(key))?.retention;
  }

  findPolicy(key: string, group: string): Policy | undefined {
    const policy = this.policies.findLast((rule) => rule.key(key) && rule.group(group))?.policy;
    const deadLetterKey = policy?.deadLetterKey?.split(KEY_PLACEHOLDER).join(key) ?? null;
    // A group on the dead-letter stream itself must not move entries into that stream.
    if (policy && deadLetterKey === key) return { ...policy, maxDeliveries: null, deadLetterKey: null };
    return policy && { ...policy, deadLetterKey };
  }
}
