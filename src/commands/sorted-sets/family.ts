import type { Family } from '../../execution/command.ts';
import { SORTED_SET_READ_COMMANDS } from './ranges.ts';
import { SORTED_SET_WRITE_COMMANDS } from './writes.ts';
export const SORTED_SET_FAMILY: Family = {
  category: 'sortedset',
  docsGroup: 'sorted-set',
  commands: [...SORTED_SET_WRITE_COMMANDS, ...SORTED_SET_READ_COMMANDS],
};
