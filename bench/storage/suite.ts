/** The storage suite: the size, read speed, write cost and self-healing of compacted history. */
import type { Scenario } from '../scale/scenario.ts';
import { DISK_USAGE_SCENARIOS } from './disk-usage.ts';
import { pageRepair } from './page-repair.ts';
import { READ_SCENARIOS } from './reads.ts';
import { residentMemory } from './resident-memory.ts';
import { sustainedAdds } from './sustained-adds.ts';
import { WRITE_AMPLIFICATION_SCENARIOS } from './write-amplification.ts';

export const STORAGE_SCENARIOS: readonly Scenario[] = [
  ...DISK_USAGE_SCENARIOS,
  ...READ_SCENARIOS,
  sustainedAdds,
  residentMemory,
  pageRepair,
  ...WRITE_AMPLIFICATION_SCENARIOS,
];
