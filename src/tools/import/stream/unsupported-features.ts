import { toFieldMap, type Value } from '../../../client/decoder.ts';

/** Lists the features in `summary`, an MR.INFO reply, that no standard command can copy. */
export function listUnsupportedFeatures(summary: Value): string[] {
  const { retention, scheduled, groups } = toFieldMap(summary);
  const hasPolicy = Array.isArray(groups) && groups.some((group) => isSet(toFieldMap(group).policy));
  const features = {
    'retention settings': isSet(retention),
    'scheduled entries': isSet(scheduled),
    'group policies': hasPolicy,
  };
  return Object.entries(features).flatMap(([name, isPresent]) => (isPresent ? [name] : []));
}

/** Returns false for null, for zero, and for a map that contains only null and zero. */
function isSet(value: Value | undefined): boolean {
  return Array.isArray(value) ? Object.values(toFieldMap(value)).some(isSet) : Boolean(value) && value !== '0';
}
