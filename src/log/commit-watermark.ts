export interface CommitListener {
  onCommit(): void;
}

/**
 * The boundary below which replies may be sent. A reply that depends on batch `n` waits until `committedBatch >= n`.
 * `LogWriter` implements it for the local log. Replication can substitute the minimum over a set of replicas.
 */
export interface CommitWatermark {
  /** Never decreases. */
  readonly committedBatch: number;
  /** Calls `listener` once, after the next commit. */
  notifyOnCommit(listener: CommitListener): void;
  /** Resolves when `batch` is committed. The default is the batch of the latest effect. */
  waitForCommit(batch?: number): Promise<void>;
}
