// Retries idempotent batches, also across crashes. Each batch must be stored exactly once.
import type { Clock } from '../../../base/clock.ts';
import type { SeededRandom } from '../../../base/random.ts';
import { isError } from '../../../client/decoder.ts';
import { RETRY_WITHIN_MS } from '../operations.ts';
import { assertThat, type OperationRecord } from './operation-records.ts';
import { createAddCommand, createAddTransaction, type Target, type Transaction } from './transactions.ts';

const MAX_BATCHES = 8;

interface Batch {
  readonly record: OperationRecord & { kind: 'add' };
  readonly atMs: number;
  readonly elapsedMs: number;
  /** True if the batch was missing after a crash. */
  isLost: boolean;
}

export class RetryTracker {
  private batches: Batch[] = [];

  recordBatch(record: OperationRecord, clock: Clock): void {
    if (record.kind !== 'add') return;
    this.batches = [
      ...this.batches,
      { record, atMs: clock.nowMs(), elapsedMs: clock.elapsedMs(), isLost: false },
    ].slice(-MAX_BATCHES);
  }

  /** Drops batches older than `RETRY_WITHIN_MS` by wall or monotonic time. Call after each clock jump too. */
  expireBatches(clock: Clock): void {
    this.batches = this.batches.filter(
      ({ atMs, elapsedMs }) => Math.max(clock.nowMs() - atMs, clock.elapsedMs() - elapsedMs) < RETRY_WITHIN_MS,
    );
  }

  recordRecovery(writeNumber: number): void {
    for (const batch of this.batches) batch.isLost ||= batch.record.writeNumber > writeNumber;
  }

  generateRetry(random: SeededRandom, target: Target): Transaction | undefined {
    const batch = random.pickOne(this.batches.filter(({ record }) => record.stream === target.stream));
    if (!batch) return undefined;
    const { record, isLost } = batch;
    if (isLost || (record.reply && isError(record.reply))) {
      this.batches = this.batches.filter((other) => other !== batch);
      return createAddTransaction(target, record.numbers);
    }
    if (!record.reply && record.canBeRejected) return undefined;
    return {
      commands: [createAddCommand(target.key, record.numbers)],
      actions: [{ kind: 'repeat', stream: target.stream }],
      checkReplies: ([reply]) =>
        assertThat(
          !isError(reply) && String(reply) === String(record.reply ?? reply),
          `a retry returned ${JSON.stringify(reply)}, expected ${record.reply}`,
        ),
    };
  }
}
