import { ClientError, OperatorError } from '../base/errors.ts';
import { toBytes } from '../base/text.ts';
import { FIXED_DIRECTIVES, REDIS_DIRECTIVES, TUNING_DIRECTIVES } from '../config/redis-directives.ts';
import { SETTINGS, type SettingName, type Settings } from '../config/settings.ts';
import { InvalidValueError } from '../config/values.ts';
import { quoteText } from '../execution/errors.ts';
import type { LiveSettings, SettingChange } from '../execution/live-settings.ts';

/** Applies `next`, or throws an OperatorError and changes nothing. */
type Reconfigure = (next: Settings, changed: readonly SettingName[]) => void;

/** Bounds the memory and parsing time that one CONFIG SET value can use. */
const MAX_VALUE_BYTES = 4096;

const VISIBLE_NAMES = [
  ...[...SETTINGS].filter(([, { kind }]) => !kind.isSecret).map(([name]) => name),
  ...[...FIXED_DIRECTIVES].filter(([, { value }]) => value !== undefined).map(([name]) => name),
];

/** The settings of a running server, for CONFIG GET and CONFIG SET. */
export class RunningSettings implements LiveSettings {
  current: Settings;
  private readonly applySettings: Reconfigure;

  constructor(settings: Settings, applySettings: Reconfigure) {
    this.current = settings;
    this.applySettings = applySettings;
  }

  keys(): Iterable<string> {
    return VISIBLE_NAMES;
  }

  get(name: string): string | undefined {
    const kind = SETTINGS.get(name)?.kind;
    if (!kind || kind.isSecret) return FIXED_DIRECTIVES.get(name)?.value;
    return (kind.format ?? String)(this.current[name as SettingName]);
  }

  applyChanges(changes: readonly SettingChange[]): void {
    checkNames(changes);
    const values: Record<string, unknown> = {};
    for (const [rawName, text] of changes) {
      const name = rawName.toLowerCase();
      const kind = SETTINGS.get(name)?.kind;
      const fixed = FIXED_DIRECTIVES.get(name);
      if (text.length > MAX_VALUE_BYTES) throw createConfigSetError(name, `argument is over ${MAX_VALUE_BYTES} bytes`);
      if (fixed && !fixed.isCompatible(text)) throw createConfigSetError(name, fixed.difference);
      if (kind) values[name] = wrapSettingError(name, () => kind.parse(text));
    }
    const changed = Object.keys(values) as SettingName[];
    const next = { ...this.current, ...values };
    if (changed.length > 0) wrapSettingError(changed[0], () => this.applySettings(next, changed));
    this.current = next;
  }
}

/** Validates the name in each of `changes`. As in Redis, all names are validated before any value. */
function checkNames(changes: readonly SettingChange[]): void {
  const seen = new Set<string>();
  for (const [rawName] of changes) {
    const name = rawName.toLowerCase();
    if (!SETTINGS.has(name) && !REDIS_DIRECTIVES.has(name)) {
      throw new ClientError(`ERR Unknown option or number of arguments for CONFIG SET - ${quoteText(rawName)}`);
    }
    if (name === 'dir') throw createConfigSetError(rawName, "can't set protected config");
    const isSettable =
      SETTINGS.get(name)?.isLive || TUNING_DIRECTIVES.has(name) || FIXED_DIRECTIVES.get(name)?.isLiveInRedis;
    if (!isSettable) throw createConfigSetError(rawName, "can't set immutable config");
    if (seen.has(name)) throw createConfigSetError(rawName, 'duplicate parameter');
    seen.add(name);
  }
}

function wrapSettingError<T>(name: string, operation: () => T): T {
  try {
    return operation();
  } catch (error) {
    if (!(error instanceof InvalidValueError || error instanceof OperatorError)) throw error;
    throw createConfigSetError(name, toBytes(error.message));
  }
}

function createConfigSetError(name: string, problem: string): ClientError {
  return new ClientError(`ERR CONFIG SET failed (possibly related to argument ${quoteText(name)}) - ${problem}`);
}
