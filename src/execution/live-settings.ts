export type SettingChange = readonly [name: string, value: string];

/** The settings of the running daemon, as latin1 byte strings. */
export interface LiveSettings {
  /** The lowercase names that CONFIG GET reports. */
  keys(): Iterable<string>;
  /** Returns the value of setting `name`. Never returns a password. */
  get(name: string): string | undefined;
  /** Applies all `changes` atomically, or throws a ClientError. */
  applyChanges(changes: readonly SettingChange[]): void;
}
