import { type Cancel, runPeriodically } from '../base/clock.ts';
import { JOB_INTERVALS_MS } from '../base/tuning.ts';
import type { Services } from '../execution/session.ts';
import type { CommitWatermark } from '../log/commit-watermark.ts';
import type { Client } from './client.ts';

export class Clients {
  private readonly services: Services;
  private readonly watermark: CommitWatermark;
  private readonly all = new Set<Client>();
  private readonly stopCheckingStalls: Cancel;
  private onEmpty: (() => void) | undefined;

  constructor(services: Services, watermark: CommitWatermark) {
    this.watermark = watermark;
    this.services = services;
    this.stopCheckingStalls = runPeriodically(services.clock, JOB_INTERVALS_MS.clientTimeouts, () => {
      for (const client of this.all) client.closeIfStalled();
    });
  }

  add(client: Client): void {
    this.all.add(client);
    this.services.statistics.connectionsReceived++;
    this.services.statistics.connectedClients++;
  }

  /**
   * Adds `deltaBytes` to the total of all client buffers. While the total exceeds `allClientsBufferBytes`, closes the
   * client with the most buffered bytes.
   */
  addBufferedBytes(deltaBytes: number): void {
    const { statistics, limits } = this.services;
    statistics.clientBufferBytes += deltaBytes;
    while (statistics.clientBufferBytes > limits.allClientsBufferBytes) {
      const largest = [...this.all].reduce((a, b) => (b.bufferedBytes > a.bufferedBytes ? b : a));
      largest.closeWithReason(`total client buffers exceeded the limit of ${limits.allClientsBufferBytes} bytes`);
    }
  }

  remove(client: Client): void {
    const { statistics } = this.services;
    this.all.delete(client);
    statistics.connectedClients--;
    statistics.clientBufferBytes -= client.bufferedBytes;
    if (this.all.size === 0) this.onEmpty?.();
  }

  /** Closes each client after its replies are sent, or after `stopGraceMs` at the latest. */
  async close(): Promise<void> {
    const { clock, limits } = this.services;
    this.stopCheckingStalls();
    for (const client of this.all) client.closeAfterReplies();
    await this.watermark.waitForCommit();
    const cancelDeadline = clock.setTimeout(limits.stopGraceMs, () => {
      for (const client of this.all) client.close();
    });
    if (this.all.size > 0) await new Promise<void>((resolve) => (this.onEmpty = resolve));
    cancelDeadline();
  }
}
