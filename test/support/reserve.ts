import { isReserveFile } from '../../src/disk/reserve.ts';
import type { Simulation } from '../../src/tools/simulator/simulation.ts';

export const listReserveFiles = (simulation: Simulation) => [...simulation.disk.files.keys()].filter(isReserveFile);

export function deleteReserve(simulation: Simulation) {
  for (const name of listReserveFiles(simulation)) simulation.disk.files.delete(name);
}
