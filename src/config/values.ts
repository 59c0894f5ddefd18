// Parsers and formatters for setting values. Text is always a Latin-1 byte string, so that a password is identical in a
// file, a flag and AUTH. Error messages match Redis's, because CONFIG SET returns them.
import { resolve } from 'node:path';
import type { BindAddress } from '../base/bind-address.ts';
import { GIB, KIB, MIB } from '../base/limits.ts';
import { fromBytes, toBytes } from '../base/text.ts';

/** Thrown for an invalid setting value. The message must not contain the value, which may be a secret. */
export class InvalidValueError extends Error {}

export interface ValueKind<T> {
  /** The placeholder for the value in the --help output. */
  readonly placeholder: string;
  readonly choices?: readonly string[];
  /** If true, the directive accepts several arguments, which `parse` receives joined by spaces. */
  readonly isList?: boolean;
  readonly isSecret?: boolean;
  /** The value when the directive has no argument. */
  readonly implicitValue?: string;
  parse(text: string): T;
  /** Formats `value` for CONFIG GET. Default: `String`. */
  format?(value: T): string;
}

/** Redis's units: `k` is 1000 and `kb` is 1024. */
const UNITS = new Map(Object.entries({ '': 1, b: 1, k: 1e3, kb: KIB, m: 1e6, mb: MIB, g: 1e9, gb: GIB }));
const WILDCARD_HOSTS = new Map(Object.entries({ '*': '0.0.0.0', '::*': '::' }));
const OWNER_ONLY = 0o700;

function requireInRange(value: number, min: number, max: number): number {
  if (value >= min && value <= max) return value;
  throw new InvalidValueError(`argument must be between ${min} and ${max} inclusive`);
}

export function createIntegerKind(placeholder: string, min: number, max: number): ValueKind<number> {
  return {
    placeholder,
    parse(text) {
      if (!/^(0|-?[1-9]\d*)$/.test(text)) throw new InvalidValueError("argument couldn't be parsed into an integer");
      return requireInRange(Number(text), min, max);
    },
  };
}

export function createSizeKind(min: number, max = Number.MAX_SAFE_INTEGER): ValueKind<number> {
  return {
    placeholder: 'size',
    parse(text) {
      const [, digits, unit] = /^(\d+)([a-z]*)$/.exec(text.toLowerCase()) ?? [];
      const unitBytes = UNITS.get(unit);
      if (!unitBytes) throw new InvalidValueError('argument must be a memory value');
      return requireInRange(Number(digits) * unitBytes, min, max);
    },
  };
}

/** Returns a `ValueKind` that accepts 0, or a size of at least `min` bytes. */
export function createSizeOrZeroKind(min: number): ValueKind<number> {
  return {
    placeholder: 'size',
    parse: (text) => (createSizeKind(0).parse(text) === 0 ? 0 : createSizeKind(min).parse(text)),
  };
}

/**
 * Returns a `ValueKind` that accepts `choices` in any case. The keys of `aliases` must be lowercase, and are accepted
 * but not listed in --help.
 */
export function createEnumKind<const T extends string, const Alias extends string = never>(
  choices: readonly T[],
  aliases: Readonly<Record<string, Alias>> = {},
): ValueKind<T | Alias> {
  const byLowerCase = new Map<string, T | Alias>(Object.entries(aliases));
  for (const choice of choices) byLowerCase.set(choice.toLowerCase(), choice);
  return {
    placeholder: 'choice',
    choices,
    parse(text) {
      const choice = byLowerCase.get(text.toLowerCase());
      if (choice) return choice;
      throw new InvalidValueError(`argument(s) must be one of the following: ${choices.join(', ')}`);
    },
  };
}

export function createListKind<T>(
  placeholder: string,
  item: Pick<ValueKind<T>, 'parse' | 'format'>,
): ValueKind<readonly T[]> {
  return {
    placeholder: `${placeholder}...`,
    isList: true,
    parse(text) {
      const args = text.split(/[ \t\r\n]+/).filter(Boolean);
      if (args.length === 0) throw new InvalidValueError('argument must not be empty');
      return args.map(item.parse);
    },
    format: (items) => items.map(item.format ?? String).join(' '),
  };
}

export const YES_OR_NO: ValueKind<boolean> = {
  placeholder: 'yes|no',
  parse(text) {
    if (!/^(yes|no)$/i.test(text)) throw new InvalidValueError("argument must be 'yes' or 'no'");
    return text.toLowerCase() === 'yes';
  },
  format: (isOn) => (isOn ? 'yes' : 'no'),
};

export const SWITCH: ValueKind<boolean> = { ...YES_OR_NO, implicitValue: 'yes' };

export const PASSWORD: ValueKind<string> = { placeholder: 'password', isSecret: true, parse: (text) => text };

export const CIPHERS: ValueKind<string> = { placeholder: 'ciphers', parse: (text) => text };

/** A path, which is resolved to an absolute path. An empty string means that the setting is unset. */
export const PATH: ValueKind<string> = {
  placeholder: 'path',
  parse(text) {
    if (text.includes('\0')) throw new InvalidValueError('a path cannot contain a NUL byte');
    return text && resolve(fromBytes(text));
  },
  format: toBytes,
};

export const DIRECTORY: ValueKind<string> = {
  ...PATH,
  placeholder: 'directory',
  parse(text) {
    if (text.trim() === '') throw new InvalidValueError('argument must not be empty');
    return PATH.parse(text);
  },
};

export const FILE_MODE: ValueKind<number> = {
  placeholder: 'mode',
  parse(text) {
    if (!/^0?[0-7]{1,3}$/.test(text)) throw new InvalidValueError('argument must be an octal mode, such as 770');
    return Number.parseInt(text, 8) || OWNER_ONLY;
  },
  format: (mode) => mode.toString(8),
};

/** An archive URL, from which a trailing slash is removed. An empty string means that the setting is unset. */
export const ARCHIVE_URL: ValueKind<string> = {
  placeholder: 'url',
  parse(text) {
    const [, bucket, prefix] =
      /^s3:\/\/([\w.-]+)((?:\/(?!\.\.?(?:\/|$))[^/\p{Cc}]+)*)\/?$/iu.exec(fromBytes(text)) ?? [];
    if (text && !bucket) throw new InvalidValueError('argument must be s3://bucket/prefix');
    return text && `s3://${bucket}${prefix}`;
  },
  format: toBytes,
};

export const ENDPOINT: ValueKind<string> = {
  placeholder: 'url',
  parse(text) {
    if (!text) return text;
    const url = URL.parse(text);
    if (url && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname)
      return url.href.replace(/\/$/, '');
    throw new InvalidValueError('argument must be http[s]://host[:port], with no credentials');
  },
};

export const ADDRESSES = createListKind<BindAddress>('address', {
  parse(arg) {
    const isOptional = arg.startsWith('-');
    const hostText = isOptional ? arg.slice(1) : arg;
    const host = WILDCARD_HOSTS.get(hostText) ?? hostText;
    if (!/^[\w.:%-]+$/.test(host))
      throw new InvalidValueError('each argument must be an IP address, a host name, * or ::*');
    return { host, isOptional };
  },
  format: ({ host, isOptional }) => (isOptional ? `-${host}` : host),
});

/** A list of origins, each normalized to the format of the HTTP Origin header. */
const ORIGIN_LIST = createListKind<string>('origin', {
  parse(arg) {
    const url = URL.parse(arg);
    if (url && /^https?:$/.test(url.protocol) && url.href === `${url.origin}/` && !arg.includes('*')) return url.origin;
    throw new InvalidValueError(
      'each argument must be a scheme and a host with no path or *, such as https://app.example:8443',
    );
  },
});

export const ORIGINS: ValueKind<readonly string[]> = {
  ...ORIGIN_LIST,
  parse: (text) => (text.trim() === '' ? [] : ORIGIN_LIST.parse(text)),
};
