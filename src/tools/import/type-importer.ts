import type { Connection } from '../../client/connection.ts';
import type { KeyCopy } from './key-copy.ts';
import type { ImportReport } from './report.ts';

export interface RemoteKey {
  readonly server: Connection;
  readonly name: string;
}

/** One pass that compares a key with its copy and writes the difference. */
export interface SyncPass {
  readonly source: RemoteKey;
  readonly copy: KeyCopy;
  readonly report: ImportReport;
  readonly targetHasXnack: boolean;
  /** If true, entries that earlier runs verified are compared again. */
  readonly verifyAll?: boolean;
}

export interface TypeImporter {
  computeDigest(key: RemoteKey): Promise<bigint>;
  /**
   * Syncs `pass.copy`, which is absent or has this importer's type. Must write or throw if it differs from the source.
   */
  syncKey(pass: SyncPass, expiresAt: string): Promise<void>;
}
