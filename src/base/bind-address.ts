export interface BindAddress {
  readonly host: string;
  /** If true, the daemon skips the address when no local network interface has it. */
  readonly isOptional: boolean;
}
