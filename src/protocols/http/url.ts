// Keys are binary, so percent-escapes are decoded to bytes, which need not be UTF-8.
import { HttpError } from './errors.ts';

const ESCAPE = /%([0-9a-f]{2})?/gi;

/** Fastify's router decodes paths as UTF-8, so `%` is encoded again to preserve the original escapes. */
export function doubleEncodePath(url: string): string {
  return url.includes('%') ? url.replace(/^[^?]*/, (path) => path.replaceAll('%', '%25')) : url;
}

export function percentDecode(text: string): string {
  if (!text.includes('%')) return text;
  return text.replace(ESCAPE, (_escape, digits: string | undefined) => {
    if (!digits) throw new HttpError(400, 'a % in the URL is not followed by two hexadecimal digits. Write % as %25');
    return String.fromCharCode(Number.parseInt(digits, 16));
  });
}

export function percentEncode(bytes: string): string {
  return bytes.replace(/[^\w.~:-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`);
}

/**
 * Splits `query` into undecoded values by name. Decoding and validation are deferred to `decodeQuery`, because
 * Fastify's router does not catch exceptions.
 */
export function splitQuery(query: string): Record<string, string | string[]> {
  const values: Record<string, string | string[]> = Object.create(null);
  if (query === '') return values;
  for (const pair of query.split('&').filter(Boolean)) {
    const [name, ...parts] = pair.split('=');
    values[name] = name in values ? [] : parts.join('=');
  }
  return values;
}

/** Decodes `values` in place. `+` decodes to a space, except in the value `+`, which is the maximum stream ID. */
export function decodeQuery(values: Record<string, string | string[]>): void {
  for (const name in values) {
    const value = values[name];
    if (Array.isArray(value)) throw new HttpError(400, `query parameter ${name} occurs more than once`);
    values[name] = value === '+' ? value : percentDecode(value.replaceAll('+', ' '));
  }
}
