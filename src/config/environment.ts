import { toBytes } from '../base/text.ts';
import { createConfigError, type Directive } from './directive.ts';
import { suggestName } from './name-suggestion.ts';
import { REDIS_DIRECTIVES } from './redis-directives.ts';
import { REPEATABLE, SETTINGS } from './settings.ts';

const PREFIX = 'MILLRACE_';
/** Variables that Kubernetes and Docker links set for a service whose name starts with `millrace`. */
const SERVICE_LINK_NAME = /_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)(_|$)/;
const SERVICE_LINK_VALUE = /^(tcp|udp|sctp):\/\//;

interface Variables {
  readonly directives: readonly Directive[];
  /**
   * The MILLRACE_* variables that match no setting. These cause only a warning, because other programs share the
   * environment.
   */
  readonly unknownVariables: readonly string[];
}

function toVariableName(name: string): string {
  return PREFIX + name.toUpperCase().replaceAll('-', '_');
}

/**
 * Converts the MILLRACE_* variables of `environment` to directives. An empty variable is ignored, so that an unexpanded
 * template cannot clear a password that the file sets.
 */
export function readEnvironment(environment: NodeJS.ProcessEnv): Variables {
  const ownNames = [...SETTINGS.keys(), ...Object.keys(REPEATABLE)];
  const directives: Directive[] = [];
  const unknownVariables: string[] = [];
  for (const [variable, value] of Object.entries(environment)) {
    if (!value || !variable.toUpperCase().startsWith(PREFIX) || isServiceLink(variable, value)) continue;
    const name = variable.slice(PREFIX.length).toLowerCase().replaceAll('_', '-');
    if (ownNames.includes(name) || REDIS_DIRECTIVES.has(name)) {
      const values = name in REPEATABLE ? value.split(/\r?\n/).filter(Boolean) : [value];
      const parsed = values.map((text) => ({ name, args: [toBytes(text)], origin: variable }));
      // Variables have no order, so an included file is applied first, and the other variables override it.
      if (name === 'include') directives.unshift(...parsed);
      else directives.push(...parsed);
      continue;
    }
    // Scripts use MILLRACE_BIN for the executable's path, so it is not treated as a typo of MILLRACE_BIND.
    const suggestion = name === 'bin' ? undefined : suggestName(name, ownNames);
    if (suggestion)
      throw createConfigError(variable, `there is no such setting. Did you mean ${toVariableName(suggestion)}?`);
    unknownVariables.push(variable);
  }
  return { directives, unknownVariables };
}

function isServiceLink(variable: string, value: string): boolean {
  return SERVICE_LINK_NAME.test(variable) || (variable.endsWith('_PORT') && SERVICE_LINK_VALUE.test(value));
}
