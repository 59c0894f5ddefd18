import type { Int64 } from '../base/int64.ts';
import type { Selection } from '../index/selection.ts';
import type { StreamId } from '../index/stream-id.ts';
import type { Protocol, Reply } from './reply.ts';

/** A reply as a value. As in Lua scripts, a bulk string is a plain string and other types are tagged. */
export type ReplyValue =
  | null
  | string
  | Int64
  | ReplyValue[]
  | { readonly ok: string }
  | { readonly err: string }
  | { readonly double: string }
  | { readonly map: ReplyValue[] }
  | { readonly set: ReplyValue[] };

/** Builds values instead of RESP bytes, for callers inside the daemon. */
export class ValueReply implements Reply {
  protocol: Protocol = 2;
  overflowReason: string | undefined = undefined;
  readonly values: ReplyValue[] = [];
  /** The highest batch that must be committed before `values` may be shown to a client. */
  dependsOnBatch = 0;
  private readonly readEntries: (selection: Selection) => ReplyValue[];
  /** The arrays, maps and sets that still expect elements, innermost last. */
  private readonly stack: Array<{ readonly elements: ReplyValue[]; readonly length: number }> = [];

  /** `readEntries` decodes the RESP values that `selection` covers in the log. */
  constructor(readEntries: (selection: Selection) => ReplyValue[]) {
    this.readEntries = readEntries;
  }

  abortOutput(reason: string): void {
    this.overflowReason = reason;
  }

  end(batch: number): void {
    this.dependsOnBatch = Math.max(this.dependsOnBatch, batch);
  }

  writeStatus(text: string): void {
    this.appendValue({ ok: text });
  }

  writeError(message: string): void {
    this.appendValue({ err: message });
  }

  writeInteger(value: Int64): void {
    this.appendValue(value);
  }

  writeBulk(text: string): void {
    this.appendValue(text);
  }

  writeDouble(text: string): void {
    this.appendValue(this.protocol === 3 ? { double: text } : text);
  }

  writeId(id: StreamId): void {
    this.appendValue(id.toString());
  }

  writeVerbatim(text: string): void {
    this.appendValue(text);
  }

  writeNil(): void {
    this.appendValue(null);
  }

  writeNilArray(): void {
    this.appendValue(null);
  }

  writeArrayHeader(length: number): void {
    this.openAggregate(length);
  }

  writeMapHeader(pairCount: number): void {
    this.openAggregate(2 * pairCount, (map) => ({ map }));
  }

  writeSetHeader(length: number): void {
    this.openAggregate(length, (set) => ({ set }));
  }

  writePushHeader(length: number): void {
    this.openAggregate(length);
  }

  writeMessage(parts: readonly string[]): void {
    this.appendValue([...parts]);
  }

  writeEntries(selection: Selection): void {
    for (const value of this.readEntries(selection)) this.appendValue(value);
  }

  private openAggregate(length: number, toResp3Value?: (elements: ReplyValue[]) => ReplyValue): void {
    const elements: ReplyValue[] = [];
    this.appendValue(toResp3Value && this.protocol === 3 ? toResp3Value(elements) : elements);
    if (length > 0) this.stack.push({ elements, length });
  }

  private appendValue(value: ReplyValue): void {
    const parent = this.stack.at(-1);
    if ((parent?.elements ?? this.values).push(value) === parent?.length) this.stack.pop();
  }
}
