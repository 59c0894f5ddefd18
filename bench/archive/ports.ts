/** Finds free ports for SeaweedFS. Each of its servers has an HTTP port, and a gRPC port that is 10,000 higher. */

import { randomInt } from 'node:crypto';
import { isPortFree } from '../../src/client/loopback.ts';

/** The default offset from HTTP port to gRPC port. SeaweedFS 4.18 assumes it even if a flag sets the gRPC port. */
export const GRPC_OFFSET = 10_000;
/** The HTTP port range. HTTP and gRPC ports are below the ephemeral range, so they stay free during startup. */
const [MIN_PORT, MAX_PORT] = [12_000, 22_000];
const MAX_ATTEMPTS = 100;

/** Returns the first of `count` consecutive free HTTP ports. */
export async function findFreePortRange(count: number): Promise<number> {
  for (let attempts = 0; attempts < MAX_ATTEMPTS; attempts++) {
    const first = randomInt(MIN_PORT, MAX_PORT - count);
    const ports = Array.from({ length: count }, (_, index) => [first + index, first + index + GRPC_OFFSET]).flat();
    if ((await Promise.all(ports.map(isPortFree))).every(Boolean)) return first;
  }
  throw new Error(`found no free ports between ${MIN_PORT} and ${MAX_PORT}`);
}
