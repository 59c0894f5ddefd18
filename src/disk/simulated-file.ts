const SECTOR_BYTES = 512;

/** Returns a number in [0, 1). */
export type Random = () => number;

/** A simulated file: the bytes that readers see, and the bytes that would survive a power failure. */
export class SimulatedFile {
  private visible: Uint8Array = new Uint8Array(0);
  private durable: Uint8Array = new Uint8Array(0);
  size = 0;
  mode = 0o600;
  syncFailureCount = 0;
  private cachedCompressedSize: number | undefined = undefined;
  private durableSize = 0;
  private readonly unsyncedSectors = new Set<number>();
  private readonly unreadableSectors = new Set<number>();

  /** A view of the bytes that readers see, without copying. */
  get bytes(): Uint8Array {
    return this.visible.subarray(0, this.size);
  }

  /** The size of the sectors that are not all zeros. */
  get compressedSize(): number {
    if (this.cachedCompressedSize !== undefined) return this.cachedCompressedSize;
    let size = 0;
    for (let start = 0; start < this.size; start += SECTOR_BYTES) {
      const sector = this.bytes.subarray(start, start + SECTOR_BYTES);
      if (sector.some(Boolean)) size += sector.length;
    }
    this.cachedCompressedSize = size;
    return size;
  }

  write(bytes: Uint8Array, offset: number): void {
    this.resize(Math.max(this.size, offset + bytes.length));
    this.visible.set(bytes, offset);
    this.markUnsynced(offset, offset + bytes.length);
  }

  resize(size: number): void {
    this.cachedCompressedSize = undefined;
    if (size > this.visible.length) {
      this.visible = growArray(this.visible, 2 * size);
      this.durable = growArray(this.durable, 2 * size);
    }
    this.visible.fill(0, size, this.size);
    this.markUnsynced(size, this.size);
    this.size = size;
  }

  sync(start = 0, end = Number.POSITIVE_INFINITY): void {
    for (const sector of this.unsyncedSectors) {
      if (isSectorInRange(sector, start, end)) this.persistSector(sector);
    }
    this.durableSize = Math.min(this.size, Math.max(this.durableSize, end));
  }

  /** Models a failed sync on Linux: the pages stay readable, and no later sync writes them. */
  discardUnsynced(): void {
    this.syncFailureCount++;
    this.unsyncedSectors.clear();
  }

  /** Persists each unsynced sector, and the file size, independently at random. */
  simulatePowerFailure(random: Random): void {
    const persistProbability = [0, 0.5, 0.9, 1][Math.floor(random() * 4)];
    for (const sector of this.unsyncedSectors) if (random() < persistProbability) this.persistSector(sector);
    if (random() < persistProbability) this.durableSize = this.size;
    this.unsyncedSectors.clear();
    this.size = this.durableSize;
    this.cachedCompressedSize = undefined;
    this.durable.fill(0, this.size);
    this.visible.set(this.durable);
  }

  flipBits(offset: number, mask: number): void {
    this.visible[offset] ^= mask;
    this.durable[offset] ^= mask;
  }

  /** Replaces the visible and the durable bytes at `offset`, as a fault of the device does. */
  corruptBytes(bytes: Uint8Array, offset: number): void {
    this.cachedCompressedSize = undefined;
    this.visible.set(bytes, offset);
    this.durable.set(bytes, offset);
  }

  /** Makes the sectors from offset `start` to `end` unreadable. Reads of a sector fail until it is rewritten. */
  makeUnreadable(start: number, end: number): void {
    this.corruptBytes(new Uint8Array(end - start), start);
    for (let offset = start; offset < end; offset += SECTOR_BYTES) this.unreadableSectors.add(offset / SECTOR_BYTES);
  }

  isReadable(start: number, end: number): boolean {
    for (const sector of this.unreadableSectors) if (isSectorInRange(sector, start, end)) return false;
    return true;
  }

  private markUnsynced(start: number, end: number): void {
    if (end <= start) return;
    for (let sector = Math.floor(start / SECTOR_BYTES); sector * SECTOR_BYTES < end; sector++) {
      this.unsyncedSectors.add(sector);
      this.unreadableSectors.delete(sector);
    }
  }

  private persistSector(sector: number): void {
    const start = sector * SECTOR_BYTES;
    this.durable.set(this.visible.subarray(start, start + SECTOR_BYTES), start);
    this.unsyncedSectors.delete(sector);
  }
}

function isSectorInRange(sector: number, start: number, end: number): boolean {
  return (sector + 1) * SECTOR_BYTES > start && sector * SECTOR_BYTES < end;
}

function growArray(bytes: Uint8Array, capacity: number): Uint8Array {
  const larger = new Uint8Array(capacity);
  larger.set(bytes);
  return larger;
}
