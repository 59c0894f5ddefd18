// Builds the values of an HTTP request body from parser events, and checks the limits before each allocation. Routes
// inspect only two levels: a list, and its entries or commands. Deeper values are stored as JSON, so they are
// serialized immediately and never become an object tree.
import { ByteBuffer } from '../../../base/byte-buffer.ts';
import { KIB, type Limits } from '../../../base/limits.ts';
import { HttpError } from '../errors.ts';
import { appendQuotedString, Binary, createNestedBinaryError, Literal, ObjectValue, type Value } from './value.ts';

const STRUCTURED_DEPTH = 2;
/** The estimated heap size of a named value and of a container, excluding their text. */
const VALUE_BYTES = 96;
const CONTAINER_BYTES = 200;

/** The JSON text of the current nested value. Parsing is synchronous, so all builders share the buffer. */
const nestedJson = new ByteBuffer(16 * KIB);

interface OpenContainer {
  /** The indexes in `values` and `names` of the container's first child. */
  readonly valueIndex: number;
  readonly nameIndex: number;
}

export class BodyBuilder {
  /** The top-level values, followed by the children of the open containers. */
  readonly values: Value[] = [];
  private readonly names: string[] = [];
  private readonly limits: Limits;
  private readonly openContainers: OpenContainer[] = [];
  /** The number of open containers in `nestedJson`. */
  private nestedDepth = 0;
  private needsComma = false;
  private valueCount = 0;
  /** The number of containers started at each depth. */
  private readonly containerCounts = [0, 0];
  /** The estimated heap size of `values`, excluding copies of the body's bytes. */
  bufferedBytes = 0;

  constructor(limits: Limits) {
    this.limits = limits;
  }

  countValue(): void {
    const { httpNesting, argumentsPerCommand } = this.limits;
    if (this.openContainers.length + this.nestedDepth > httpNesting) {
      throw new HttpError(400, `the body is nested more than ${httpNesting} deep`);
    }
    if (++this.valueCount > argumentsPerCommand) {
      throw new HttpError(413, `the body exceeds the limit of ${argumentsPerCommand} values`);
    }
  }

  addString(bytes: string): void {
    this.countValue();
    if (this.nestedDepth > 0) this.appendQuoted(bytes);
    else this.pushValue(bytes);
  }

  addLiteral(text: string): void {
    this.countValue();
    if (this.nestedDepth > 0) this.appendToken(text);
    else this.pushValue(new Literal(text));
  }

  addBinary(bytes: string): void {
    this.countValue();
    if (this.nestedDepth > 0) throw createNestedBinaryError();
    this.pushValue(new Binary(bytes));
  }

  /** Must be called before each member value of an object. */
  addName(bytes: string): void {
    if (this.nestedDepth === 0) {
      this.names.push(bytes);
      return;
    }
    this.appendQuoted(bytes);
    nestedJson.appendText(':');
    this.needsComma = false;
  }

  startContainer(isObject: boolean): void {
    this.countValue();
    const { openContainers } = this;
    const depth = openContainers.length;
    // Routes reject more than `httpBatchEntries` entries or commands, so further containers are only serialized.
    const isStructured = this.nestedDepth === 0 && depth < STRUCTURED_DEPTH;
    if (isStructured && this.containerCounts[depth]++ < this.limits.httpBatchEntries) {
      openContainers.push({ valueIndex: this.values.length, nameIndex: this.names.length });
      this.bufferedBytes += CONTAINER_BYTES;
      return;
    }
    if (this.nestedDepth++ === 0) {
      nestedJson.length = 0;
      this.needsComma = false;
    }
    this.appendToken(isObject ? '{' : '[');
    this.needsComma = false;
  }

  endContainer(isObject: boolean): void {
    if (this.nestedDepth === 0) {
      const { valueIndex, nameIndex } = this.openContainers.pop() as OpenContainer;
      const children = this.values.splice(valueIndex);
      this.pushValue(isObject ? new ObjectValue(this.names.splice(nameIndex), children) : children);
      return;
    }
    nestedJson.appendText(isObject ? '}' : ']');
    this.needsComma = true;
    if (--this.nestedDepth > 0) return;
    this.bufferedBytes += nestedJson.length;
    this.pushValue(new Literal(nestedJson.bytes.toString('latin1', 0, nestedJson.length)));
    nestedJson.clear(64 * KIB);
  }

  private pushValue(value: Value): void {
    this.values.push(value);
    this.bufferedBytes += VALUE_BYTES;
  }

  private appendQuoted(bytes: string): void {
    this.appendToken('');
    appendQuotedString(nestedJson, bytes);
  }

  private appendToken(text: string): void {
    if (this.needsComma) nestedJson.appendText(',');
    nestedJson.appendText(text);
    this.needsComma = true;
  }
}
