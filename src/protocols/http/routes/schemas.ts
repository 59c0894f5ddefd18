// These JSON Schema fragments serve both request validation and the OpenAPI document.

export type Schema = Record<string, unknown>;
export type Properties = Record<string, Schema>;

export const defineString = (description: string): Schema => ({ type: 'string', description });
export const defineNullableString = (description: string): Schema => ({ type: ['string', 'null'], description });
export const defineInteger = (description: string, minimum = 0): Schema => ({ type: 'integer', minimum, description });
export const defineArray = (items: Schema, description?: string): Schema => ({
  type: 'array',
  items,
  ...(description && { description }),
});
/** Defines an integer option that the command validates instead of Ajv, which would coerce `false` or a space to 0. */
export const defineThreshold = (description: string): Schema => ({ type: ['string', 'integer'], description });

/** Defines a request object that rejects names absent from `properties`. */
export function defineOptions(properties: Properties, required: readonly string[] = []): Schema {
  return { type: 'object', properties, required, additionalProperties: false };
}

export function defineObject(description: string, properties: Properties): Schema {
  return { type: 'object', description, properties };
}

export const COUNT = { ...defineInteger('The maximum number of items, capped at 10,000', 1), default: 100 };
export const WAIT = defineInteger('The long-poll timeout in ms, capped at 120,000');
export const NEXT = defineNullableString('`after` for the next page, or null at the end');
export const STRINGS = defineArray({ type: 'string' });
export const ERROR = defineObject('An error', { error: defineString('The error message') });
export const TRIM_OPTIONS = {
  maxlen: { ...defineThreshold('Keep at most this many entries'), pattern: '^[0-9]+$' },
  minid: defineThreshold('Remove the entries below this ID'),
};

export const ENTRIES = defineArray(
  defineObject('An entry', {
    id: defineString('`<milliseconds>-<sequence>`'),
    fields: {
      type: ['object', 'null'],
      additionalProperties: { type: 'string' },
      description: 'Null for a pending entry that was deleted',
    },
    base64: defineArray(STRINGS, 'Name-value pairs. Replaces `fields` for binary data or duplicate names'),
    omitted: defineObject('Replaces `fields` for an entry above `maxEntryBytes`', {
      fields: defineInteger('The field count'),
      bytes: defineInteger('The total size of the names and values'),
    }),
  }),
);
