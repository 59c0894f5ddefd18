/** Returns the name within one edit of `word`, or else a name of over 7 characters within two edits. */
export function suggestName(word: string, names: Iterable<string>): string | undefined {
  const candidates = [...names];
  return (
    candidates.find((name) => isWithinEditDistance(word, name, 1)) ??
    candidates.find((name) => name.length > 7 && isWithinEditDistance(word, name, 2))
  );
}

/** Returns whether at most `maxEdits` insertions, deletions, substitutions or transpositions convert `a` to `b`. */
function isWithinEditDistance(a: string, b: string, maxEdits: number): boolean {
  if (a === b) return true;
  if (maxEdits === 0 || Math.abs(a.length - b.length) > maxEdits) return false;
  if (a[0] === b[0]) return isWithinEditDistance(a.slice(1), b.slice(1), maxEdits);
  const isRestWithin = (skipA: number, skipB: number) =>
    isWithinEditDistance(a.slice(skipA), b.slice(skipB), maxEdits - 1);
  const isSwap = a[0] === b[1] && a[1] === b[0];
  return isRestWithin(1, 0) || isRestWithin(0, 1) || isRestWithin(1, 1) || (isSwap && isRestWithin(2, 2));
}
