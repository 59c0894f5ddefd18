import {
  MissingObjectError,
  type ObjectStore,
  ObjectStoreError,
  type TaggedObject,
} from '../../../archive/object-store.ts';
import type { Clock } from '../../../base/clock.ts';
import { type Bucket, NAMES_PER_PAGE, type RequestOrigin } from './bucket.ts';

/** The time after which a hanging request fails. */
export const HANG_MS = 4000;
const MAX_ARRIVAL_DELAY_MS = 8000;
export const OBJECT_STORE_ERROR =
  /a simulated fault|rejected a write|conflicted with its writer|while it was in use|range does not exist|is missing or corrupt/;
const READ_REQUEST = /^(get|read) /;

const FAULTS = ['immediate failure', 'hang', 'lost response', 'delayed apply', 'high latency'] as const;
/** `conflict` rejects a write with HTTP 409. `false conflict` applies the write, then returns HTTP 412. */
const CONDITIONAL_FAULTS = [...FAULTS, 'conflict', 'false conflict'] as const;

export type InjectedFault = 'none' | (typeof CONDITIONAL_FAULTS)[number];

/** One machine's client for `bucket`. Responses are tasks on `clock`, so a crash cancels them. */
export class SimulatedObjectStore implements ObjectStore {
  readonly url = 's3://simulated';
  /** If true, no fault is injected into `get` or `read`, even during an outage. */
  skipsReadFaults = false;
  /** The completion time of the last failing read, which can be in the future. */
  readFailsAtMs = -Infinity;
  /** The time of the last read of a missing object or range. */
  readMissedAtMs = -Infinity;
  /** Lets a test select the fault for a `request`, such as `put manifest`. */
  selectFault: (request: string) => InjectedFault | undefined = () => undefined;
  private readonly bucket: Bucket;
  private readonly clock: Clock;
  private outage: { readonly untilMs: number; readonly fault: InjectedFault } = { untilMs: 0, fault: 'hang' };

  constructor(bucket: Bucket, clock: Clock) {
    this.bucket = bucket;
    this.clock = clock;
  }

  startOutage(durationMs = Infinity, fault: InjectedFault = 'immediate failure'): void {
    this.outage = { untilMs: this.clock.elapsedMs() + durationMs, fault };
  }

  endOutage(): void {
    this.startOutage(0);
  }

  get(name: string): Promise<TaggedObject | undefined> {
    return this.sendRequest(`get ${name}`, () => this.bucket.objects.get(name));
  }

  async read(name: string, target: Uint8Array, offset: number): Promise<void> {
    const request = `read ${name} at ${offset}`;
    const object = await this.sendRequest(request, () => this.bucket.objects.get(name));
    if (object && object.bytes.length >= offset + target.length)
      return target.set(object.bytes.subarray(offset, offset + target.length));
    this.readMissedAtMs = this.clock.elapsedMs();
    throw new MissingObjectError(`could not ${request}: the object or range does not exist`, name);
  }

  async put(name: string, bytes: Uint8Array): Promise<void> {
    const body = Buffer.from(bytes);
    await this.sendRequest(`put ${name}`, (origin) => this.bucket.write(name, body, origin));
  }

  async putConditionally(name: string, bytes: Uint8Array, tag: string | undefined): Promise<string | undefined> {
    const { bucket } = this;
    const [request, body] = [`put ${name}`, Buffer.from(bytes)];
    const fault = this.pickFault(request, CONDITIONAL_FAULTS);
    const writeObject = (origin: RequestOrigin) => {
      const isMatch = bucket.ignoresConditions || bucket.objects.get(name)?.tag === tag;
      return isMatch && fault !== 'conflict' ? bucket.write(name, body, origin) : undefined;
    };
    const newTag = await this.sendRequest(request, writeObject, fault);
    return fault === 'false conflict' ? undefined : newTag;
  }

  async *list(): AsyncIterable<readonly string[]> {
    for (let startAfter: string | undefined = ''; startAfter !== undefined;) {
      const cursor: string = startAfter;
      const page = await this.sendRequest(`list after "${cursor}"`, () => this.bucket.listPageAfter(cursor));
      yield page;
      startAfter = page.at(NAMES_PER_PAGE - 1);
    }
  }

  remove(name: string): Promise<void> {
    return this.sendRequest(`remove ${name}`, (origin) => this.bucket.delete(name, origin));
  }

  private pickFault(request: string, faults: readonly InjectedFault[]): InjectedFault {
    const { random, faultProbability } = this.bucket;
    if (this.skipsReadFaults && READ_REQUEST.test(request)) return 'none';
    if (this.clock.elapsedMs() < this.outage.untilMs) return this.outage.fault;
    return this.selectFault(request) ?? (random.next() < faultProbability ? random.pickOne(faults) : 'none');
  }

  private sendRequest<T>(
    request: string,
    applyRequest: (origin: RequestOrigin) => T,
    fault = this.pickFault(request, FAULTS),
  ): Promise<T> {
    const { bucket, clock } = this;
    const { random } = bucket;
    const generateLatencyMs = (): number => random.next() * (fault === 'high latency' ? HANG_MS / 2 : bucket.latencyMs);
    const isDelayed = fault === 'delayed apply';
    const isLost = fault === 'immediate failure' || fault === 'hang';
    const shouldFail = isDelayed || isLost || fault === 'lost response';
    const requestLatencyMs = generateLatencyMs();
    const responseMs = requestLatencyMs + (fault === 'hang' ? HANG_MS : generateLatencyMs());
    const arrivalMs = isDelayed ? responseMs + random.next() ** 3 * MAX_ARRIVAL_DELAY_MS : requestLatencyMs;
    const origin = { sender: this, sentAtMs: clock.elapsedMs(), isDelayed };
    let result: T;
    bucket.onRequest(request, fault);
    if (shouldFail && READ_REQUEST.test(request))
      this.readFailsAtMs = Math.max(this.readFailsAtMs, clock.elapsedMs() + responseMs);
    if (!isLost) {
      bucket.lastArrivalAtMs = Math.max(bucket.lastArrivalAtMs, clock.elapsedMs() + arrivalMs);
      bucket.clock.setTimeout(arrivalMs, () => {
        result = applyRequest(origin);
      });
    }
    return new Promise((resolve, reject) =>
      clock.setTimeout(responseMs, () =>
        shouldFail ? reject(new ObjectStoreError(`could not ${request}: a simulated fault`)) : resolve(result),
      ),
    );
  }
}
