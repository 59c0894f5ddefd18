import { createHash, timingSafeEqual } from 'node:crypto';
import { OperatorError } from '../../base/errors.ts';
import type { CommandTable, TableEntry } from '../command-table.ts';
import { Request } from '../request.ts';
import { DENIALS, type Denial, Permissions } from './permissions.ts';

const HASH = /^[0-9a-f]{64}$/;
/** The `sanitize-payload` rules affect only RESTORE, which is not implemented. */
const IGNORED_RULES = ['', 'sanitize-payload', 'skip-sanitize-payload'];

export function hashPassword(password: string): Buffer {
  return createHash('sha256').update(password, 'latin1').digest();
}

export class User {
  readonly name: string;
  isEnabled = false;
  acceptsAnyPassword = false;
  isUnrestricted = false;
  private readonly table: CommandTable;
  private hashes: Buffer[] = [];
  private permissions: Permissions;
  private selectors: Permissions[] = [];

  constructor(name: string, table: CommandTable) {
    this.name = name;
    this.table = table;
    this.permissions = new Permissions(table);
  }

  /** Applies one ACL rule. Errors omit `rule`, which may contain a password. */
  applyRule(rule: string): void {
    const lowerCaseRule = rule.toLowerCase();
    if (lowerCaseRule === 'on' || lowerCaseRule === 'off') this.isEnabled = lowerCaseRule === 'on';
    else if (lowerCaseRule === 'nopass' || lowerCaseRule === 'resetpass')
      this.clearPasswords(lowerCaseRule === 'nopass');
    else if (lowerCaseRule === 'reset') this.reset();
    else if (lowerCaseRule === 'clearselectors') this.selectors = [];
    else if (/^[>#]/.test(rule)) this.addPassword(parsePasswordRule(rule));
    else if (/^[<!]/.test(rule)) this.removePassword(parsePasswordRule(rule));
    else if (rule.startsWith('(')) this.addSelector(rule);
    else if (!IGNORED_RULES.includes(lowerCaseRule) && !this.permissions.applyRule(rule))
      throw new OperatorError('invalid rule syntax');
    this.isUnrestricted = this.permissions.allowsEverything;
  }

  /** Compares `hash` with every stored hash in constant time. */
  verifyPasswordHash(hash: Buffer): boolean {
    const matches = this.hashes.filter((known) => timingSafeEqual(known, hash));
    return this.isEnabled && (this.acceptsAnyPassword || matches.length > 0);
  }

  /**
   * Returns undefined if `permissions` or any of `selectors` allows `request`. Otherwise returns the one of their
   * denials that is last in `DENIALS`.
   */
  findDenial(entry: TableEntry, request: Request, database: number): Denial | undefined {
    let closestDenial = this.permissions.findDenial(entry, request, database);
    for (const selector of this.selectors) {
      if (!closestDenial) break;
      const denial = selector.findDenial(entry, request, database);
      if (!denial || DENIALS.indexOf(denial) > DENIALS.indexOf(closestDenial)) closestDenial = denial;
    }
    return closestDenial;
  }

  /** `args[0]` is the command's built-in name, before any `rename-command`. */
  canRunCommand(database: number, args: readonly string[]): boolean {
    if (this.isUnrestricted) return true;
    const entry = this.table.all.find(({ command }) => command.name === args[0]) as TableEntry;
    return !this.findDenial(entry, Request.fromArgs(args), database);
  }

  private reset(): void {
    this.isEnabled = false;
    this.clearPasswords(false);
    this.permissions = new Permissions(this.table);
    this.selectors = [];
  }

  private clearPasswords(acceptsAny: boolean): void {
    this.hashes = [];
    this.acceptsAnyPassword = acceptsAny;
  }

  private addPassword(hash: Buffer): void {
    this.hashes.push(hash);
    this.acceptsAnyPassword = false;
  }

  private removePassword(hash: Buffer): void {
    const others = this.hashes.filter((known) => !known.equals(hash));
    if (others.length === this.hashes.length) throw new OperatorError('the user has no such password to remove');
    this.hashes = others;
  }

  private addSelector(rule: string): void {
    if (!rule.endsWith(')')) throw new OperatorError('the selector has no closing parenthesis');
    const selector = new Permissions(this.table);
    for (const inner of rule.slice(1, -1).split(' ')) {
      if (inner && !selector.applyRule(inner))
        throw new OperatorError('a selector may contain only command, key, channel and database rules');
    }
    this.selectors.push(selector);
  }
}

function parsePasswordRule(rule: string): Buffer {
  const text = rule.slice(1);
  if (/^[<>]/.test(rule)) return hashPassword(text);
  if (!HASH.test(text)) throw new OperatorError('a password hash must be 64 lowercase hexadecimal digits');
  return Buffer.from(text, 'hex');
}
