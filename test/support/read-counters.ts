import type { Simulation } from '../../src/tools/simulator/simulation.ts';

/** Restarts the daemon on a disk that counts reads. An asynchronous read takes `readMs` of simulated time. */
export async function restartWithReadCounters(simulation: Simulation) {
  await simulation.stop();
  const { clock } = simulation;
  const disk = { readMs: 0, isCached: true, inlineReadCount: 0, asyncReadCount: 0 };
  const open = simulation.disk.open.bind(simulation.disk);
  simulation.disk.open = async (name, mode) => {
    const file = await open(name, mode);
    return {
      ...file,
      async read(target, offset) {
        disk.asyncReadCount++;
        if (disk.readMs > 0) await new Promise<void>((resolve) => clock.setTimeout(disk.readMs, resolve));
        return file.read(target, offset);
      },
      readBlocking(target, offset) {
        if (!disk.isCached) return 0;
        disk.inlineReadCount++;
        const { bytes, size } = simulation.getFile(name);
        const found = bytes.subarray(offset, Math.min(size, offset + target.length));
        target.set(found);
        return found.length;
      },
    };
  };
  await simulation.start();
  // Wait for the scrubber's first read, so that `asyncReadCount` excludes it.
  await clock.advanceTime(3000);
  disk.asyncReadCount = 0;
  return disk;
}
