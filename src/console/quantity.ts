// Formats and parses settings such as "90 s" or "1.5 GiB". Values are never rounded, so saving a form changes only the
// edited fields.
import { BYTE_UNITS, formatCount, TIME_UNITS, type Units } from './format.ts';
import { getFormText } from './ui/text-field.tsx';

export interface QuantityCodec {
  format(value: number): string;
  /** Throws an error with a user-facing message if `text` is invalid. */
  parse(text: string): number;
}

/** Accepts commas only as thousands separators, so that "1,5 h" is not parsed as 15 hours. */
const AMOUNT_AND_UNIT = /^((?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)\s*([a-z]*)$/i;

function createQuantityCodec(units: Units, otherUnits: Units, hint: string): QuantityCodec {
  return {
    format(value) {
      const [name, size] = units.findLast(([, size]) => value >= size && (2 * value) % size === 0) ?? units[0];
      return `${formatCount(value / size)} ${name}`.trim();
    },
    parse(text) {
      const [, amount, unitName] = AMOUNT_AND_UNIT.exec(text.trim()) ?? [];
      const unit = [...units, ...otherUnits].find(([name]) => name.toLowerCase() === unitName?.toLowerCase());
      const value = unit ? Number(amount.replaceAll(',', '')) * unit[1] : Number.NaN;
      if (Number.isNaN(value) || (unit?.[1] === 1 && !Number.isInteger(value))) {
        throw new Error(`“${text.trim()}” is not ${hint}.`);
      }
      return Math.round(value);
    },
  };
}

export const COUNT = createQuantityCodec([['', 1]], [], 'an integer');
export const DURATION = createQuantityCodec(
  TIME_UNITS.filter(([, size]) => size >= 1),
  [],
  'a duration. Enter a number with ms, s, min, h or d',
);
export const SIZE = createQuantityCodec(
  BYTE_UNITS,
  Object.entries({ kB: 1e3, MB: 1e6, GB: 1e9, TB: 1e12 }),
  'a size. Enter a number with B, KiB, MiB, GiB or TiB',
);

export function formatQuantity(codec: QuantityCodec, value: number | undefined): string | undefined {
  return value === undefined ? undefined : codec.format(value);
}

/** Parses the field `name` of `form` as a quantity. Returns undefined if the field is empty. */
export function parseQuantityField(form: FormData, name: string, codec: QuantityCodec): number | undefined {
  const text = getFormText(form, name);
  return text.trim() === '' ? undefined : codec.parse(text);
}
