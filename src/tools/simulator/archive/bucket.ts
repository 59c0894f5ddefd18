import { createHash } from 'node:crypto';
import type { TaggedObject } from '../../../archive/object-store.ts';
import { createSeededRandom, type SeededRandom } from '../../../base/random.ts';
import { SimulatedClock } from '../clock.ts';

export const NAMES_PER_PAGE = 3;

/** `isDelayed` is true if the bucket applied the request after `sender` had received an error response. */
export interface RequestOrigin {
  readonly sender: object;
  readonly sentAtMs: number;
  readonly isDelayed: boolean;
}

/** The server side of a simulated object store. Objects and in-flight requests survive the loss of any machine. */
export class Bucket {
  readonly objects = new Map<string, TaggedObject>();
  /** The original content of each lost or corrupted object that has not been rewritten or deleted since. */
  readonly faultedObjects = new Map<string, TaggedObject>();
  readonly clock: SimulatedClock;
  readonly random: SeededRandom;
  /** The maximum one-way latency of a request without a fault. */
  latencyMs = 5;
  faultProbability = 0;
  ignoresConditions = false;
  /** The arrival time of the last in-flight request. */
  lastArrivalAtMs = 0;
  /** Called after object `name` is written or deleted. */
  onChange: (name: string, origin: RequestOrigin) => void = () => undefined;
  onRequest: (request: string, fault: string) => void = () => undefined;

  constructor(clock = new SimulatedClock(), random = createSeededRandom(1)) {
    this.clock = new SimulatedClock(clock);
    this.random = random;
  }

  /** Returns the ETag, which as in S3 depends only on `bytes`. */
  write(name: string, bytes: Uint8Array, origin: RequestOrigin): string {
    const tag = createHash('md5').update(bytes).digest('hex');
    this.objects.set(name, { bytes, tag });
    this.onChange(name, origin);
    this.faultedObjects.delete(name);
    return tag;
  }

  delete(name: string, origin: RequestOrigin): void {
    this.faultedObjects.delete(name);
    if (this.objects.delete(name)) this.onChange(name, origin);
  }

  listPageAfter(startAfter: string): string[] {
    const names = [...this.objects.keys()].filter((name) => name > startAfter);
    return names.sort().slice(0, NAMES_PER_PAGE);
  }
}
