// Converts between in-memory objects and their serialized form, in which every field has an explicit name. Renaming a
// property therefore cannot change a stored format or a JSON output, and adding one is a type error until it is named.

export interface Codec<T> {
  encode(value: T): unknown;
  decode(serialized: unknown): T;
}

export interface RecordCodec<T> extends Codec<T> {
  encode(value: T): Record<string, unknown>;
}

/** Maps each property of `T` to its serialized name, and to a codec if its value needs conversion. */
export type SerializedNames<T> = {
  readonly [Property in keyof T]-?: string | readonly [name: string, codec: Codec<NonNullable<T[Property]>>];
};

/**
 * Returns a codec that writes fields in the order of `names`. Undefined fields are omitted, and a null value is not
 * passed to its field's codec.
 */
export function createRecordCodec<T>(names: SerializedNames<T>): RecordCodec<T> {
  const fields = Object.entries<string | readonly [string, Codec<unknown>]>(names).map(([property, field]) => {
    const [name, codec] = typeof field === 'string' ? [field, undefined] : field;
    return { property, name, codec };
  });
  return {
    encode(record) {
      const serialized: Record<string, unknown> = {};
      for (const { property, name, codec } of fields) {
        const value = record[property as keyof T];
        if (value !== undefined) serialized[name] = codec && value !== null ? codec.encode(value) : value;
      }
      return serialized;
    },
    decode(serialized) {
      const record: Record<string, unknown> = {};
      for (const { property, name, codec } of fields) {
        const value = (serialized as Record<string, unknown>)[name];
        if (value !== undefined) record[property] = codec && value !== null ? codec.decode(value) : value;
      }
      return record as T;
    },
  };
}

export function createListCodec<T>(itemCodec: Codec<T>): Codec<readonly T[]> {
  return {
    encode: (items) => items.map((item) => itemCodec.encode(item)),
    decode: (serialized) => (serialized as unknown[]).map((item) => itemCodec.decode(item)),
  };
}
