import { matchesGlob } from '../glob.ts';

interface Bucket {
  readonly tails: Set<string>;
  tailBytes: number;
}

function splitPattern(pattern: string): [prefix: string, tail: string] {
  const length = pattern.search(/[*?[\\]|$/);
  return [pattern.slice(0, length), pattern.slice(length)];
}

/** Indexes patterns by literal prefix, so a channel is matched only against patterns that share its prefix. */
export class PatternIndex {
  private readonly byPrefixLength = new Map<number, Map<string, Bucket>>();

  add(pattern: string): void {
    const [prefix, tail] = splitPattern(pattern);
    const buckets = this.byPrefixLength.get(prefix.length) ?? new Map<string, Bucket>();
    const bucket = buckets.get(prefix) ?? { tails: new Set(), tailBytes: 0 };
    bucket.tails.add(tail);
    bucket.tailBytes += tail.length;
    this.byPrefixLength.set(prefix.length, buckets.set(prefix, bucket));
  }

  delete(pattern: string): void {
    const [prefix, tail] = splitPattern(pattern);
    const buckets = this.byPrefixLength.get(prefix.length);
    const bucket = buckets?.get(prefix);
    if (!buckets || !bucket?.tails.delete(tail)) return;
    bucket.tailBytes -= tail.length;
    if (bucket.tails.size === 0) buckets.delete(prefix);
    if (buckets.size === 0) this.byPrefixLength.delete(prefix.length);
  }

  /** Returns the patterns that match `channel`, or undefined if matching could exceed `maxSteps`. */
  findMatchingPatterns(channel: string, maxSteps: number): string[] | undefined {
    // As in Redis, `*` does not match an empty channel name.
    if (channel === '') return this.byPrefixLength.get(0)?.get('')?.tails.has('') ? [''] : [];
    const found: string[] = [];
    let steps = 0;
    for (const [length, buckets] of this.byPrefixLength) {
      if (length > channel.length) continue;
      const prefix = channel.slice(0, length);
      const bucket = buckets.get(prefix);
      if (!bucket) continue;
      const rest = channel.slice(length);
      steps += bucket.tailBytes * (rest.length + 1);
      if (steps > maxSteps) return undefined;
      for (const tail of bucket.tails) if (matchesGlob(tail, rest)) found.push(prefix + tail);
    }
    return found;
  }
}
