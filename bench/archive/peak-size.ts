import { getAllocatedBytes } from '../scale/directory-size.ts';
import { runWithSampling } from '../scale/sampling.ts';

const SAMPLE_PAUSE_MS = 20;

/** Runs `work`, and measures the peak disk usage of `dir`. */
export async function watchDirectorySize<T>(
  dir: string,
  work: () => Promise<T>,
): Promise<{ result: T; peakBytes: number }> {
  let peakBytes = 0;
  const sampleSize = async () => {
    // A scan is not atomic and can count space twice, so a new peak is the minimum of up to three scans.
    let bytes = Number.POSITIVE_INFINITY;
    for (let attempts = 0; attempts < 3 && bytes > peakBytes; attempts++)
      bytes = Math.min(bytes, await getAllocatedBytes(dir));
    peakBytes = Math.max(peakBytes, bytes);
  };
  const result = await runWithSampling(SAMPLE_PAUSE_MS, sampleSize, work);
  return { result, peakBytes };
}
