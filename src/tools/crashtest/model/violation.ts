export const VIOLATION_KINDS = {
  lost: 'entries lost',
  duplicated: 'entries duplicated',
  reordered: 'entries reordered',
  altered: 'entries altered',
  invented: 'entries invented',
  acknowledgementsUndone: 'acknowledgements undone',
  deliveriesUndone: 'deliveries undone',
  deletionsUndone: 'deletions undone',
  outages: 'outages',
} as const;

export type ViolationKind = keyof typeof VIOLATION_KINDS;

export interface Violation {
  readonly kind: ViolationKind;
  /** The subject is `<key> <ID>` or `the server`. */
  readonly subject: string;
  readonly detail: string;
}

export function createOutageViolation(detail: string): Violation {
  return { kind: 'outages', subject: 'the server', detail };
}

const getViolationKey = ({ kind, subject }: Violation) => `${kind} ${subject}`;

/** A set of violations, unique by kind and subject. A consumer and `checkStreamState` may detect the same violation. */
export class ViolationSet {
  private readonly byKey = new Map<string, Violation>();

  get all(): Violation[] {
    return [...this.byKey.values()];
  }

  has(violation: Violation): boolean {
    return this.byKey.has(getViolationKey(violation));
  }

  add(violations: Iterable<Violation>): void {
    for (const violation of violations) if (!this.has(violation)) this.byKey.set(getViolationKey(violation), violation);
  }
}
