import { OperatorError } from '../../base/errors.ts';
import type { CommandTable } from '../command-table.ts';
import { hashPassword, User } from './user.ts';

const DEFAULT_NAME = 'default';
/** Matches the ACL rules that an error message may quote. Any other rule may be part of a password. */
const QUOTABLE_RULE = /^(?:[+-]@?[\w.|-]+|%\w*~\S*)$/;

/** User names and passwords are latin1 byte strings. */
export class Users {
  /** The user of a new connection. Unless redefined, it has no password and all permissions. */
  readonly default: User;
  private readonly table: CommandTable;
  private readonly byName = new Map<string, User>();
  private readonly definedNames = new Set<string>();

  constructor(table: CommandTable) {
    this.table = table;
    this.default = new User(DEFAULT_NAME, table);
    this.byName.set(DEFAULT_NAME, this.default);
    for (const rule of ['on', 'nopass', 'allkeys', 'allchannels', 'allcommands']) this.default.applyRule(rule);
  }

  get isDefaultPasswordless(): boolean {
    return this.default.isEnabled && this.default.acceptsAnyPassword;
  }

  /** Applies a `user` directive. The user is reset first, even `default`. */
  defineUser(name: string, rules: readonly string[]): void {
    if (/^$|^[>#]|[ \t-\r\0]/.test(name)) throw new OperatorError('a user name without spaces must precede the rules');
    if (this.definedNames.has(name)) throw new OperatorError(`user ${name} is defined twice`);
    this.definedNames.add(name);
    const user = this.byName.get(name) ?? new User(name, this.table);
    user.applyRule('reset');
    for (const [index, rule] of joinSelectors(rules).entries()) {
      try {
        user.applyRule(rule);
      } catch (error) {
        if (!(error instanceof OperatorError)) throw error;
        const quoted = QUOTABLE_RULE.test(rule) ? ` (${rule})` : '';
        throw new OperatorError(`rule ${index + 1}${quoted} of user ${name}: ${error.message}`);
      }
    }
    this.byName.set(name, user);
  }

  /** Applies `requirepass`: replaces the default user's passwords. An empty `password` means `nopass`. */
  setDefaultPassword(password: string): void {
    this.default.applyRule('resetpass');
    this.default.applyRule(password === '' ? 'nopass' : `>${password}`);
  }

  findByName(name: string): User | undefined {
    return this.byName.get(name);
  }

  authenticateUser(name: string, password: string): User | undefined {
    // Hashing precedes the lookup, so that response time does not reveal whether user `name` exists.
    const hash = hashPassword(password);
    const user = this.byName.get(name);
    return user?.verifyPasswordHash(hash) ? user : undefined;
  }
}

/** Rejoins each selector, such as `(+get ~a*)`, that was split at spaces. */
function joinSelectors(args: readonly string[]): string[] {
  const rules: string[] = [];
  for (const arg of args) {
    const last = rules.at(-1);
    if (last?.startsWith('(') && !last.endsWith(')')) rules[rules.length - 1] = `${last} ${arg}`;
    else rules.push(arg);
  }
  return rules;
}
