import type { Logger } from '../base/logger.ts';
import type { Services } from '../execution/session.ts';
import type { CommitWatermark } from '../log/commit-watermark.ts';
import { ChunkPool } from './chunk-pool.ts';
import { Clients } from './clients.ts';
import { LoopBudget } from './loop-budget.ts';
import { RunQueue } from './run-queue.ts';

/** The state shared by all RESP and HTTP connections of one server. */
export class TransportContext {
  readonly services: Services;
  readonly logger: Logger;
  /** A reply is withheld until `watermark.committedBatch` reaches the reply's batch. */
  readonly watermark: CommitWatermark;
  readonly clients: Clients;
  readonly loopBudget: LoopBudget;
  readonly runQueue: RunQueue;
  readonly chunks: ChunkPool;

  constructor(services: Services, logger: Logger) {
    this.services = services;
    this.logger = logger;
    this.watermark = services.storage.log.writer;
    this.clients = new Clients(services, this.watermark);
    this.loopBudget = new LoopBudget(services.clock);
    this.runQueue = new RunQueue(services.clock, services.storage.log.writer);
    this.chunks = new ChunkPool(services.limits.replyChunkBytes);
  }
}
