import { estimateAllocatedBytes } from './blocks.ts';
import type { SizedFile } from './reserve.ts';

/** The cached size of each file in the data directory, excluding reserve files and padding. */
export class FileSizes {
  /** The estimated bytes that the file system has allocated for these files. */
  usedBytes = 0;
  /** The name of the commit log's last segment, or '' if there is no segment. */
  activeName = '';
  private readonly sizeByName = new Map<string, number>();
  private readonly segmentPattern: RegExp;

  /** `segmentPattern` matches the names of the commit log's segments, which sort in log order. */
  constructor(segmentPattern: RegExp) {
    this.segmentPattern = segmentPattern;
  }

  get activeFile(): SizedFile {
    return { name: this.activeName, size: this.getSize(this.activeName) };
  }

  listNames(): string[] {
    return [...this.sizeByName.keys()];
  }

  hasFile(name: string): boolean {
    return this.sizeByName.has(name);
  }

  /** Returns 0 if `name` is not tracked. */
  getSize(name: string): number {
    return this.sizeByName.get(name) ?? 0;
  }

  setSize(name: string, size: number): void {
    const oldSize = this.sizeByName.get(name);
    this.usedBytes += estimateAllocatedBytes(size) - estimateAllocatedBytes(oldSize ?? 0);
    this.sizeByName.set(name, size);
    if (oldSize === undefined && name > this.activeName && this.segmentPattern.test(name)) this.activeName = name;
  }

  removeFile(name: string): void {
    this.setSize(name, 0);
    this.sizeByName.delete(name);
    if (name !== this.activeName) return;
    const segmentNames = this.listNames().filter((other) => this.segmentPattern.test(other));
    this.activeName = segmentNames.sort().at(-1) ?? '';
  }
}
