// A lossless representation of a body. A JavaScript object would reorder numeric names and drop duplicates, and a
// JavaScript number would lose digits. Strings hold UTF-8 bytes, one per character.
import { ByteBuffer } from '../../../base/byte-buffer.ts';
import { KIB, type Limits } from '../../../base/limits.ts';
import { fromBytes } from '../../../base/text.ts';
import { HttpError } from '../errors.ts';

/** Bounds the quadratic duplicate check in `toOptions`. No route accepts this many options. */
const MAX_OPTION_COUNT = 64;
const ESCAPE_SLICE_BYTES = 16 * KIB;
/** Matches the characters that `JSON.stringify` escapes. */
const NEEDS_ESCAPE = /[^ !#-[\]-\xff]/;

const jsonText = new ByteBuffer(16 * KIB);

/** JSON text: a number, `true`, `false`, `null`, or a nested array or object. */
export class Literal {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export class ObjectValue {
  readonly names: readonly string[];
  readonly values: readonly Value[];

  constructor(names: readonly string[], values: readonly Value[]) {
    this.names = names;
    this.values = values;
  }
}

export class Binary {
  readonly bytes: string;

  constructor(bytes: string) {
    this.bytes = bytes;
  }
}

export type Value = string | Literal | ObjectValue | Value[] | Binary;

export function createNestedBinaryError(): HttpError {
  return new HttpError(400, 'a nested value is stored as JSON, which cannot hold binary');
}

export function createBodyTooLargeError({ httpBodyBytes }: Limits): HttpError {
  return new HttpError(413, `the body exceeds http-max-body (${httpBodyBytes} bytes)`);
}

/** Returns the stored form of `value`: a string or binary unchanged, and any other type as JSON. */
export function toByteString(value: Value): string {
  if (typeof value === 'string') return value;
  return value instanceof Binary ? value.bytes : toJson(value);
}

/** Serializes `value` as JSON in a buffer outside V8's heap, because escapes can multiply the size by six. */
function toJson(value: Value): string {
  if (value instanceof Literal) return value.text;
  jsonText.length = 0;
  appendJson(jsonText, value);
  const text = jsonText.bytes.toString('latin1', 0, jsonText.length);
  jsonText.clear(64 * KIB);
  return text;
}

function appendJson(out: ByteBuffer, value: Value): void {
  if (value instanceof Binary) throw createNestedBinaryError();
  if (typeof value === 'string') {
    appendQuotedString(out, value);
  } else if (value instanceof Literal) {
    out.appendText(value.text);
  } else {
    const names = value instanceof ObjectValue ? value.names : undefined;
    out.appendText(names ? '{' : '[');
    (value instanceof ObjectValue ? value.values : value).forEach((child, index) => {
      if (index > 0) out.appendText(',');
      if (names) {
        appendQuotedString(out, names[index]);
        out.appendText(':');
      }
      appendJson(out, child);
    });
    out.appendText(names ? '}' : ']');
  }
}

export function appendQuotedString(out: ByteBuffer, bytes: string): void {
  out.appendText('"');
  for (let offset = 0; offset < bytes.length; offset += ESCAPE_SLICE_BYTES) {
    const slice = bytes.slice(offset, offset + ESCAPE_SLICE_BYTES);
    out.appendText(NEEDS_ESCAPE.test(slice) ? JSON.stringify(slice).slice(1, -1) : slice);
  }
  out.appendText('"');
}

/** Converts `value` for schema validation. Nulls are omitted, and a number that would lose digits stays a string. */
export function toOptions(value: Value): unknown {
  if (Array.isArray(value)) return value.map(toOptions);
  if (value instanceof ObjectValue) {
    const { names } = value;
    if (names.length > MAX_OPTION_COUNT)
      throw new HttpError(400, `the body has ${names.length} options; the limit is ${MAX_OPTION_COUNT}`);
    const repeatedName = names.find((name, index) => names.indexOf(name) < index);
    if (repeatedName !== undefined) throw new HttpError(400, `option ${fromBytes(repeatedName)} occurs more than once`);
    const members = names.map((name, index) => [name, toOptions(value.values[index])]);
    return Object.fromEntries(members.filter(([, option]) => option !== null));
  }
  if (!(value instanceof Literal)) return toByteString(value);
  // No option accepts a container at this depth, so `{}` causes a validation error without parsing `value.text`.
  if (/^[[{]/.test(value.text)) return {};
  const parsed: unknown = JSON.parse(value.text);
  return String(parsed) === value.text ? parsed : value.text;
}
