import type { Family } from '../../execution/command.ts';
import { SET_COMMANDS } from './set.ts';
import { STRING_COMMANDS } from './strings.ts';
export const STRING_FAMILY: Family = { category: 'string', commands: [...SET_COMMANDS, ...STRING_COMMANDS] };
