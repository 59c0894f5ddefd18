// Decides when the reserve grows and shrinks, and when block reuse ends. Probe writes detect free space that `statfs`
// does not report. The caller serializes the asynchronous methods.
import { KIB } from '../base/limits.ts';
import type { BlockReuse } from './block-reuse.ts';
import { BLOCK_BYTES } from './blocks.ts';
import type { Disk } from './disk.ts';
import type { FileSizes } from './file-sizes.ts';
import { ignoreDiskFull } from './files.ts';
import { GROWTH_STEP_BYTES, RELEASE_MARGIN_BYTES, type Reserve } from './reserve.ts';
import type { SpaceAccounting } from './space-accounting.ts';

/** The bytes released from the reserve to test whether freed blocks can be allocated again. */
const PROBE_RELEASE_BYTES = 16 * KIB;
/** A directory operation that still fails after this many releases lacks metadata space, which a release does not add. */
const MAX_DIRECTORY_RELEASES = 8;

interface ResizerDependencies {
  readonly disk: Disk;
  readonly sizes: FileSizes;
  readonly space: SpaceAccounting;
  readonly reserve: Reserve;
  readonly reuse: BlockReuse;
  /** Called when the reserve cannot grow because the disk is full. */
  onFull(): void;
}

export class ReserveResizer {
  /** The releases for failed directory operations since the last successful rename. */
  directoryReleaseCount = 0;
  private readonly dependencies: ResizerDependencies;
  /** The bytes released for failed writes that have not been added back to the reserve. */
  private releasedBytes = 0;
  /** The `allocatedBytes` at which the previous write failed, excluding that write. */
  private previousLimitBytes = 0;
  /** Whether `previousLimitBytes` was lower than the limit at the failure before it. */
  private hadDecreased = false;

  constructor(dependencies: ResizerDependencies) {
    this.dependencies = dependencies;
  }

  /** Resizes the reserve by one step towards `targetBytes`. Returns whether the reserve or a limit changed. */
  async adjustReserve(targetBytes: number): Promise<boolean> {
    const { space, reserve, reuse } = this.dependencies;
    reserve.segmentBytes = space.appendLimits.segmentBytes;
    const stepBytes = Math.ceil(Math.min(GROWTH_STEP_BYTES, targetBytes / 8));
    if (reuse.isActive) {
      const neededBytes = Math.max(2 * RELEASE_MARGIN_BYTES, targetBytes - space.reserveBytes);
      return (await this.tryEndReuse(neededBytes)) || reuse.removeSurplusFile(targetBytes);
    }
    // Another process may allocate freed blocks, so a recycled file is deleted only after the slots have replaced it.
    const [recycled] = reserve.recycledFiles;
    const isReplaced = recycled && reserve.totalBytes - recycled.size > targetBytes - Math.max(stepBytes, BLOCK_BYTES);
    if (isReplaced && space.freeBytes > 0) return reserve.remove(recycled.name).then(() => true);
    if (!recycled && reserve.totalBytes > 2 * targetBytes) return reserve.shrink(targetBytes).then(() => true);
    const extentBytes = BLOCK_BYTES * reserve.files.filter(({ size }) => size > GROWTH_STEP_BYTES).length;
    const diskBytes = space.availableDiskBytes - 2 * RELEASE_MARGIN_BYTES;
    const availableBytes = Math.min(space.availableQuotaBytes - extentBytes, diskBytes);
    const slotBytes = reserve.recycledFiles.reduce((bytes, { size }) => bytes - size, reserve.totalBytes);
    const growthBytes = Math.min(targetBytes - slotBytes, availableBytes - space.reserveBytes);
    if (growthBytes >= stepBytes && (await this.growReserve(targetBytes, growthBytes))) return true;
    return (await this.recoverReleasedSpace(targetBytes)) || this.probeObservedLimit(stepBytes, targetBytes);
  }

  /**
   * Provides reserve space for a failed write of `bytes` to the file `name`, or for a failed directory operation if
   * `name` is undefined. Returns whether the caller should retry the operation.
   */
  async provideSpace(bytes: number, name: string | undefined, isRetry: boolean): Promise<boolean> {
    const { space } = this.dependencies;
    if (!name && space.isReportedFull && ++this.directoryReleaseCount > MAX_DIRECTORY_RELEASES) return false;
    const { reserveBytes } = space;
    // A lower limit than at the previous failure means that another process allocated the blocks released then. More
    // releases would transfer the whole reserve to that process, so relocation is tried first.
    // One decrease is no proof, because `allocatedBytes` also counts other writes that are still in progress.
    const hasDecreased =
      this.releasedBytes > 0 && space.allocatedBytes < this.previousLimitBytes - RELEASE_MARGIN_BYTES / 4;
    const isContended = hasDecreased && this.hadDecreased;
    this.hadDecreased = hasDecreased;
    this.previousLimitBytes = space.allocatedBytes - bytes;
    const hasSpace =
      (!isRetry && !isContended && (await this.tryRelease(bytes))) ||
      (await this.relocateOrRelease(bytes, name, isRetry));
    this.releasedBytes += Math.max(0, reserveBytes - space.reserveBytes);
    return hasSpace;
  }

  /** Ends block reuse if `statfs` reports `neededBytes` free and a probe write succeeds. Returns whether reuse ended. */
  async tryEndReuse(neededBytes: number): Promise<boolean> {
    const { disk, space, reserve, reuse } = this.dependencies;
    if ((await disk.getSpace()).freeBytes < neededBytes) return false;
    const remainingQuotaBytes = Math.max(BLOCK_BYTES, space.availableQuotaBytes - space.reserveBytes);
    const probeBytes = Math.ceil(Math.min(neededBytes, GROWTH_STEP_BYTES, remainingQuotaBytes));
    if (!(await reserve.probeSpace(probeBytes))) return false;
    await reuse.deactivate();
    reuse.rolledName = '';
    space.observedLimitBytes = Number.POSITIVE_INFINITY;
    return true;
  }

  /** Releases `bytes` and a margin, if a probe shows that freed blocks can be allocated again. */
  private async tryRelease(bytes: number): Promise<boolean> {
    const { reserve, reuse } = this.dependencies;
    if (reuse.isActive || !(await reserve.release(PROBE_RELEASE_BYTES))) return false;
    if (!(await reserve.probeSpace(BLOCK_BYTES))) return false;
    await reserve.release(bytes + RELEASE_MARGIN_BYTES);
    return true;
  }

  private async relocateOrRelease(bytes: number, name: string | undefined, isRetry: boolean): Promise<boolean> {
    const { sizes, space, reserve, reuse } = this.dependencies;
    const isActiveFile = name === sizes.activeName;
    // A segment that follows a requested roll is expected to fill, so it takes a large reserve file at once. The smaller
    // reserve files then remain for the snapshot.
    const finalSize = isActiveFile && reuse.isActive && reuse.rolledName ? 0.75 * space.appendLimits.segmentBytes : 0;
    if (name && (await reuse.relocateFile(name, sizes.getSize(name), finalSize, isActiveFile))) return true;
    if (name && reuse.isActive && !isActiveFile) return false;
    return (await reserve.release(bytes + RELEASE_MARGIN_BYTES)) || !isRetry;
  }

  private async growReserve(targetBytes: number, maxBytes: number): Promise<boolean> {
    const { space, reserve, onFull } = this.dependencies;
    const hasGrown = await reserve.grow(targetBytes, maxBytes).catch(ignoreDiskFull);
    if (hasGrown !== undefined) return hasGrown;
    space.observedLimitBytes = space.allocatedBytes;
    onFull();
    return false;
  }

  /**
   * Adds part of `releasedBytes` back to the reserve while `statfs` reports no free space. btrfs frees only whole
   * extents, so it may free more than was released, and it may accept writes while it reports 0 free bytes.
   */
  private async recoverReleasedSpace(targetBytes: number): Promise<boolean> {
    const { disk, space, reserve } = this.dependencies;
    const { totalBytes } = reserve;
    this.releasedBytes = Math.min(this.releasedBytes, Math.max(0, targetBytes - totalBytes));
    const hasSpaceInQuota = totalBytes + 2 * RELEASE_MARGIN_BYTES < space.availableQuotaBytes;
    if (this.releasedBytes < BLOCK_BYTES || space.freeBytes > 0 || !hasSpaceInQuota) return false;
    if (!(await reserve.probeSpace(2 * RELEASE_MARGIN_BYTES))) return false;
    if (!(await this.growReserve(targetBytes, Math.min(this.releasedBytes, RELEASE_MARGIN_BYTES)))) return false;
    this.releasedBytes -= reserve.totalBytes - totalBytes;
    space.recordDiskSpace(await disk.getSpace());
    return true;
  }

  /**
   * Raises `observedLimitBytes` by `stepBytes` if a probe write of that size succeeds, which detects a raised file
   * system quota. The limit is cleared only after the reserve has reached `targetBytes`.
   */
  private async probeObservedLimit(stepBytes: number, targetBytes: number): Promise<boolean> {
    const { space, reserve } = this.dependencies;
    if (space.observedLimitBytes - space.allocatedBytes > 4 * GROWTH_STEP_BYTES) return false;
    const limitBytes = Math.max(space.observedLimitBytes, space.allocatedBytes) + stepBytes;
    if (limitBytes > space.knownLimitBytes) return false;
    if (!(await reserve.probeSpace(limitBytes - space.allocatedBytes))) return false;
    const isComplete =
      space.reserveBytes + stepBytes >= Math.min(targetBytes, space.availableQuotaBytes - RELEASE_MARGIN_BYTES);
    const hasSurplus = limitBytes - space.allocatedBytes > 2 * GROWTH_STEP_BYTES;
    space.observedLimitBytes = isComplete && hasSurplus ? Number.POSITIVE_INFINITY : limitBytes;
    return true;
  }
}
