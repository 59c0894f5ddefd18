// Keys, names and values are byte strings: Latin-1 strings with one byte per character. These functions convert between
// byte strings and Unicode strings.

const NON_ASCII = /[\u0080-\uffff]/;

export function isAscii(text: string): boolean {
  return !NON_ASCII.test(text);
}

export function toBytes(text: string): string {
  return isAscii(text) ? text : Buffer.from(text).toString('latin1');
}

export function fromBytes(bytes: string): string {
  return isAscii(bytes) ? bytes : Buffer.from(bytes, 'latin1').toString();
}

/** Masks the user name and password of a URL in `text`. */
export function redactCredentials(text: string): string {
  return text.replace(/\/\/.*@/g, '//***@');
}
