// Converts directives to settings. Flags override environment variables, which override the file. A directive that is
// not applied is either logged or causes a startup error.

import { OperatorError } from '../base/errors.ts';
import { fromBytes, redactCredentials } from '../base/text.ts';
import { createConfigError, type Directive, requireSingleArg, splitArgs } from './directive.ts';
import { readEnvironment } from './environment.ts';
import { expandIncludes, isPipe, readAclFile, readConfigFile } from './file.ts';
import { readCommandLine } from './flags.ts';
import { suggestName } from './name-suggestion.ts';
import { FIXED_DIRECTIVES, REDIS_DIRECTIVES } from './redis-directives.ts';
import { createDefaultSettings, REPEATABLE, SETTINGS, type Settings } from './settings.ts';
import { InvalidValueError, type ValueKind, YES_OR_NO } from './values.ts';

export interface Configuration {
  readonly settings: Settings;
  /** `user` directives, whose arguments are a name and ACL rules. */
  readonly users: readonly Directive[];
  /** `retain` and `policy` directives, whose arguments are key patterns followed by options. */
  readonly rules: readonly Directive[];
  /** `rename-command` directives, whose arguments are a command and its new name. */
  readonly renames: readonly Directive[];
  /** The directives of all configuration files if one of the files is a pipe, and otherwise undefined. */
  readonly pipedDirectives: readonly Directive[] | undefined;
  /** The last occurrence of each Redis directive that has no effect. */
  readonly ignoredDirectives: ReadonlyMap<string, Directive>;
  /** Warnings about ignored directives that would change behaviour, and about unknown environment variables. */
  readonly warnings: ReadonlyArray<{ readonly subject: string; readonly message: string }>;
}

/**
 * Loads the configuration from `args` and `environment`. If given, `preloadedDirectives` is used instead of reading the
 * files in `args`, because a pipe cannot be read twice.
 */
export function loadConfiguration(
  args: readonly string[],
  environment: NodeJS.ProcessEnv,
  preloadedDirectives?: readonly Directive[],
): Configuration {
  const { files, flags } = readCommandLine(args);
  const fileDirectives = preloadedDirectives ?? files.flatMap(readConfigFile);
  const { directives: variables, unknownVariables } = readEnvironment(environment);
  const sources = [fileDirectives, variables, flags].map((source) => expandIncludes(source));
  const values: Record<string, unknown> = createDefaultSettings();
  const users: Directive[] = [];
  const rules: Directive[] = [];
  const ignoredDirectives = new Map<string, Directive>();
  const renames: Directive[] = [];
  const warnings = unknownVariables.map((subject) => ({
    subject,
    message: 'ignored a variable that is not a setting',
  }));
  for (const directive of sources.flat()) {
    const setting = SETTINGS.get(directive.name);
    if (setting) values[directive.name] = parseDirectiveValue(directive, setting.kind);
    else if (directive.name === 'user') users.push(parseUserDirective(directive));
    else if (directive.name === 'retain' || directive.name === 'policy') rules.push(splitDirectiveArgs(directive));
    else if (directive.name === 'rename-command') renames.push(splitDirectiveArgs(directive));
    else if (directive.name === 'include')
      warnings.push({ subject: directive.origin, message: 'ignored an include pattern that matches no file' });
    else if (REDIS_DIRECTIVES.has(directive.name))
      ignoredDirectives.set(directive.name, validateRedisDirective(directive));
    else throw createUnknownDirectiveError(directive);
  }

  for (const [name, { args }] of ignoredDirectives) {
    const fixed = FIXED_DIRECTIVES.get(name);
    if (!fixed || fixed.isCompatible(args.join(' '))) continue;
    warnings.push({ subject: name, message: `ignored a directive: ${fixed.difference}` });
  }
  if (values.appendfsync !== 'always' && isFsyncCancelledByAppendonly(sources)) {
    values.appendfsync = 'always';
    warnings.push({
      subject: 'appendfsync',
      message: 'ignored a directive, as Redis does when it keeps no log: every write is synced',
    });
  }
  const settings = values as Settings;
  const needsArchive = (['standby', 'local-max', 'archive-endpoint'] as const).find((name) => settings[name]);
  if (needsArchive && !settings.archive) throw new OperatorError(`${needsArchive} needs archive s3://bucket/prefix`);
  if (settings.aclfile) users.push(...readAclFile(settings.aclfile).map(parseUserDirective));
  const pipedDirectives = preloadedDirectives ?? (files.some(isPipe) ? fileDirectives : undefined);
  return { settings, users, rules, renames, pipedDirectives, ignoredDirectives, warnings };
}

function parseDirectiveValue<T>(directive: Directive, kind: ValueKind<T>): T {
  const implicitValue = directive.args.length === 0 ? kind.implicitValue : undefined;
  const text = implicitValue ?? (kind.isList ? directive.args.join(' ') : requireSingleArg(directive));
  try {
    return kind.parse(text);
  } catch (error) {
    if (!(error instanceof InvalidValueError)) throw error;
    const displayText = redactCredentials(fromBytes(text));
    throw createConfigError(
      directive.origin,
      `${directive.name} cannot be ${JSON.stringify(displayText)}: ${error.message}`,
    );
  }
}

/**
 * If `directive` has one argument, as it does from an environment variable or a quoted flag, splits that argument into
 * words.
 */
function splitDirectiveArgs(directive: Directive): Directive {
  const { args, origin } = directive;
  return args.length === 1 ? { ...directive, args: splitArgs(args[0], origin) } : directive;
}

function parseUserDirective(rawDirective: Directive): Directive {
  const directive = splitDirectiveArgs(rawDirective);
  if (directive.args.length === 0) throw createConfigError(directive.origin, 'user needs a name');
  return directive;
}

function validateRedisDirective(directive: Directive): Directive {
  const { name, args, origin } = directive;
  const fixed = FIXED_DIRECTIVES.get(name);
  if (name === 'appendonly') parseDirectiveValue(directive, YES_OR_NO);
  if (!fixed?.isFatal || fixed.isCompatible(args.join(' '))) return directive;
  throw createConfigError(origin, `cannot honour ${name}: ${fixed.difference}`);
}

/**
 * Returns whether `appendonly no` overrides `appendfsync`, which is the case unless `appendfsync` is in a later element
 * of `sources`.
 */
function isFsyncCancelledByAppendonly(sources: ReadonlyArray<readonly Directive[]>): boolean {
  const findLastSourceIndex = (directiveName: string) =>
    sources.findLastIndex((source) => source.some(({ name }) => name === directiveName));
  const appendOnly = sources.flat().findLast(({ name }) => name === 'appendonly');
  if (!appendOnly || parseDirectiveValue(appendOnly, YES_OR_NO)) return false;
  return findLastSourceIndex('appendfsync') <= findLastSourceIndex('appendonly');
}

function createUnknownDirectiveError({ name, origin }: Directive): Error {
  // Quotes only the name, so that the value in `requirepass=secret` is not printed.
  const [displayText] = /^[\w.-]{0,64}/.exec(name) ?? [''];
  const names = [...SETTINGS.keys(), ...Object.keys(REPEATABLE), ...REDIS_DIRECTIVES];
  if (names.includes(displayText)) return createConfigError(origin, `a plain space must follow ${displayText}`);
  const suggestion = suggestName(displayText, names);
  const subject = displayText ? `${displayText} is not a setting` : 'this does not start with the name of a setting';
  return createConfigError(origin, `${subject}. ${suggestion ? `Did you mean ${suggestion}?` : 'See millrace --help'}`);
}
