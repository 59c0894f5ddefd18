// JSON.parse would round numbers, reorder numeric names, drop duplicate names, and allocate before any limit applies.
// So this parser reads the structure, and calls JSON.parse only for strings with escapes.
import { isUtf8 } from 'node:buffer';
import { fromBytes, toBytes } from '../../../base/text.ts';
import { HttpError } from '../errors.ts';
import type { BodyBuilder } from './builder.ts';

const BYTE_ORDER_MARK = '\xef\xbb\xbf';
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const SPACE = 0x20;
const LITERAL = /(?:-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null)(?![\w.+-])/y;
const TOKEN = /^(?:[{}[\],:]|[^ \t\r\n{}[\],:]*)/;
const QUOTED_BYTES = 24;
const VALID_STRING = 'a closed string, with valid escapes and no control character';

/** Parses concatenated JSON values, which includes NDJSON whose newlines `curl -d` has removed. */
export function parseJson(body: Buffer, builder: BodyBuilder): void {
  if (!isUtf8(body)) {
    throw new HttpError(400, 'the body is not UTF-8. Save it as UTF-8, or send binary as application/msgpack');
  }
  const text = body.toString('latin1');
  new JsonParser(text.startsWith(BYTE_ORDER_MARK) ? text.slice(BYTE_ORDER_MARK.length) : text, builder).parseValues();
}

class JsonParser {
  /** The body as a Latin-1 string, with one byte per character. */
  private readonly text: string;
  private readonly builder: BodyBuilder;
  /** The offset of the current token. */
  private offset = 0;

  constructor(text: string, builder: BodyBuilder) {
    this.text = text;
    this.builder = builder;
  }

  parseValues(): void {
    for (this.advanceTo(0); this.offset < this.text.length;) this.parseValue();
  }

  private parseValue(): void {
    if (this.text.charCodeAt(this.offset) === QUOTE) this.builder.addString(this.parseString());
    else if (this.skipSymbol('{')) this.parseContainer(true, '}');
    else if (this.skipSymbol('[')) this.parseContainer(false, ']');
    else this.parseLiteral();
  }

  private parseLiteral(): void {
    LITERAL.lastIndex = this.offset;
    if (!LITERAL.test(this.text)) throw this.createSyntaxError('a value');
    this.builder.addLiteral(this.text.slice(this.offset, LITERAL.lastIndex));
    this.advanceTo(LITERAL.lastIndex);
  }

  private parseContainer(isObject: boolean, closingSymbol: string): void {
    this.builder.startContainer(isObject);
    if (!this.skipSymbol(closingSymbol)) {
      do {
        if (isObject) this.parseName();
        this.parseValue();
      } while (this.skipSymbol(','));
      if (!this.skipSymbol(closingSymbol)) throw this.createSyntaxError(`a comma or ${closingSymbol}`);
    }
    this.builder.endContainer(isObject);
  }

  private parseName(): void {
    if (this.text.charCodeAt(this.offset) !== QUOTE) throw this.createSyntaxError('a name in double quotes');
    this.builder.addName(this.parseString());
    if (!this.skipSymbol(':')) throw this.createSyntaxError('a colon');
  }

  private parseString(): string {
    const { text, offset } = this;
    let hasEscape = false;
    let end = offset + 1;
    for (let byte = text.charCodeAt(end); byte !== QUOTE; byte = text.charCodeAt(++end)) {
      if (end >= text.length || byte < SPACE) throw this.createSyntaxError(VALID_STRING);
      if (byte !== BACKSLASH) continue;
      hasEscape = true;
      end++;
    }
    const bytes = hasEscape ? this.decodeEscapes(text.slice(offset, end + 1)) : text.slice(offset + 1, end);
    this.advanceTo(end + 1);
    return bytes;
  }

  private decodeEscapes(token: string): string {
    let decoded: string;
    try {
      decoded = JSON.parse(fromBytes(token));
    } catch {
      throw this.createSyntaxError(VALID_STRING);
    }
    if (decoded.isWellFormed()) return toBytes(decoded);
    throw this.createSyntaxError('a string with no lone surrogate, which UTF-8 cannot hold');
  }

  private skipSymbol(symbol: string): boolean {
    if (this.text[this.offset] !== symbol) return false;
    this.advanceTo(this.offset + 1);
    return true;
  }

  /** Sets `offset` to the first non-whitespace byte at or after `start`. */
  private advanceTo(start: number): void {
    const { text } = this;
    let offset = start;
    for (; offset < text.length; offset++) {
      const byte = text.charCodeAt(offset);
      if (byte !== SPACE && byte !== 0x0a && byte !== 0x0d && byte !== 0x09) break;
    }
    this.offset = offset;
  }

  private createSyntaxError(expected: string): HttpError {
    const { text, offset } = this;
    let line = 1;
    let lineStart = 0;
    for (let index = 0; index < offset; index++) {
      if (text[index] !== '\n' && (text[index] !== '\r' || text[index + 1] === '\n')) continue;
      line++;
      lineStart = index + 1;
    }
    const column = fromBytes(text.slice(lineStart, offset)).length + 1;
    const token = fromBytes(TOKEN.exec(text.slice(offset, offset + QUOTED_BYTES))?.[0] ?? '') || 'the end';
    const position = `line ${line}, column ${column}`;
    return new HttpError(400, `the body is not JSON at ${position}: expected ${expected}, but found ${token}`);
  }
}
