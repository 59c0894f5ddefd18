// A workload's connections, and the states that their replies reflect. Replies can be outstanding concurrently, but a
// command is sent only after the previous command has executed, so the execution order is known.

import { isError, type Reply } from '../../client/decoder.ts';
import type { Argument } from '../../client/encoder.ts';
import type { SimulatedClient } from './simulated-client.ts';
import type { WorkloadContext } from './workload.ts';

export const NO_STATE = -1;

export class Clients {
  /** For each reply, the index of the first state that matches it, and its arrival time. */
  readonly observedStates: Array<{ readonly state: number; readonly atMs: number }> = [];
  /** The index of the last state that WAITAOF or SAVE confirmed as durable. */
  syncedState = 0;
  /** The index of the last state that is known to be archived. */
  archivedState = NO_STATE;
  private readonly context: WorkloadContext;
  private readonly rejectionCodes: readonly string[];
  private readonly pooledClients: SimulatedClient[];
  private readonly extraClients: SimulatedClient[] = [];

  /** An error with a code in `rejectionCodes` means that no command executed. */
  constructor(context: WorkloadContext, rejectionCodes: readonly string[]) {
    this.context = context;
    this.rejectionCodes = rejectionCodes;
    this.pooledClients = Array.from({ length: 1 + context.random.nextInt(4) }, () => context.simulation.connect());
  }

  pickClient(): SimulatedClient {
    const client = this.context.random.pickOne(this.pooledClients);
    // A failed read can close the connection, after which the outcome of later pipelined commands is unknown.
    return this.context.canFailReads && (client.awaitsReplies || client.isClosed) ? this.connect() : client;
  }

  connect(): SimulatedClient {
    const client = this.context.simulation.connect();
    this.extraClients.push(client);
    return client;
  }

  disconnectAll(): void {
    for (const { connection } of [...this.pooledClients, ...this.extraClients]) connection.close();
  }

  recordObservedState(state: number): void {
    this.observedStates.push({ state, atMs: this.context.simulation.clock.elapsedMs() });
  }

  requestSync(state: number): void {
    const command = this.context.random.pickOne<Argument[]>([['SAVE'], ['WAITAOF', 1, 0, 0]]);
    this.context.traceEvent(`> ${command.join(' ')}`);
    void this.connect()
      .send(...command)
      .then((reply) => {
        if (!isError(reply)) this.syncedState = Math.max(this.syncedState, state);
      });
  }

  requestArchiving(state: number): void {
    const timeoutMs = this.context.random.pickOne([0, 0, 30, 1000]);
    this.context.traceEvent(`> MR.WAITARCHIVE ${timeoutMs}`);
    void this.connect()
      .send('MR.WAITARCHIVE', timeoutMs)
      .then((reply) => reply === 1 && this.recordArchivedState(state));
  }

  recordArchivedState(state: number): void {
    this.context.traceEvent(`< state ${state} is archived`);
    this.archivedState = Math.max(this.archivedState, state);
  }

  /** Waits until `commands` have executed. Returns undefined if they were rejected or the daemon stopped first. */
  async submitCommands(
    client: SimulatedClient,
    commands: Argument[][],
  ): Promise<{ reply: Promise<Reply> } | undefined> {
    const { simulation } = this.context;
    if (this.context.isDown) return undefined;
    const { errors } = simulation.services.statistics;
    const countRejections = (): number => this.rejectionCodes.reduce((sum, code) => sum + (errors.get(code) ?? 0), 0);
    const rejectionsBefore = countRejections();
    this.context.traceEvent(`> ${commands.map((command) => command.join(' ').slice(0, 80)).join('; ')}`);
    const reply = client.sendPipeline(commands).at(-1) as Promise<Reply>;
    if (!client.hasRunAll) await simulation.clock.stepUntil(() => client.hasRunAll || this.context.isDown);
    if (client.hasRunAll && countRejections() === rejectionsBefore) return { reply };
    this.context.traceEvent('  not executed');
    void reply.then((rejection) => this.checkRejection(rejection));
    return undefined;
  }

  /**
   * Reports an ERR `reply` as a violation unless an injected fault explains it. `sinceMs` is 0 because the daemon
   * caches an object store error until its next request.
   */
  private checkRejection(reply: Reply): void {
    if (isError(reply) && reply.error.startsWith('ERR') && !this.context.isExpectedFailure(reply, 0))
      this.context.reportViolation(`a command was rejected with ${reply.error}`);
  }
}
