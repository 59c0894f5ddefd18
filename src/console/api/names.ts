export const STREAMS = '/v1/streams';

/** Encodes `name` exactly as the daemon does, so that equal names have equal paths. */
function encodePathSegment(name: string): string {
  return Array.from(new TextEncoder().encode(name), (byte) => {
    const character = String.fromCharCode(byte);
    return /[\w.~:-]/.test(character) ? character : `%${byte.toString(16).toUpperCase().padStart(2, '0')}`;
  }).join('');
}

export const formatStreamPath = (key: string): string => `${STREAMS}/${encodePathSegment(key)}`;
export const formatGroupPath = (stream: string, name: string): string => `${stream}/groups/${encodePathSegment(name)}`;

/** Decodes the last segment of `path`. A non-UTF-8 name stays percent-encoded, which keeps names unique. */
export function getDisplayName(path: string): string {
  const segment = path.slice(path.lastIndexOf('/') + 1);
  try {
    return decodeURIComponent(segment) || '(empty name)';
  } catch {
    return segment;
  }
}

/** Returns `search` if it contains `*`, and otherwise a glob that matches `search` as a substring. */
export function toGlob(search: string): string | undefined {
  if (search === '') return undefined;
  return search.includes('*') ? search : `*${search.replace(/[?[\]\\]/g, '\\$&')}*`;
}
