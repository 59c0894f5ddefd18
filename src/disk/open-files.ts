import type { Disk, DiskFile, OpenMode } from './disk.ts';

export interface Handle {
  readonly mode: OpenMode;
  /** `reopen` replaces this descriptor when a copy replaces the file. */
  file: DiskFile;
}

/** The open handles of each file, which are reopened when a copy replaces the file. */
export class OpenFiles {
  private readonly disk: Disk;
  private readonly handles = new Map<string, Set<Handle>>();
  private replacementCount = 0;

  constructor(disk: Disk) {
    this.disk = disk;
  }

  async open(name: string, mode: OpenMode): Promise<Handle> {
    const { replacementCount } = this;
    const handle = { mode, file: await this.disk.open(name, mode) };
    if (replacementCount === this.replacementCount) {
      this.handles.set(name, (this.handles.get(name) ?? new Set()).add(handle));
      return handle;
    }
    // The descriptor may refer to a file that was replaced during the call.
    await handle.file.close();
    return this.open(name, mode);
  }

  close(name: string, handle: Handle): Promise<void> {
    const handles = this.handles.get(name);
    if (handles?.delete(handle) && handles.size === 0) this.handles.delete(name);
    return handle.file.close();
  }

  hasReaders(name: string): boolean {
    return [...(this.handles.get(name) ?? [])].some(({ mode }) => mode !== 'create');
  }

  /** Untracks the handles of `name` after the file is removed or renamed. The handles stay open on the old file. */
  detach(name: string): void {
    this.handles.delete(name);
  }

  /**
   * Reopens the handles of `name` after a copy has replaced the file. Resolves once no I/O is in progress on the old
   * file.
   */
  async reopen(name: string): Promise<void> {
    this.replacementCount++;
    for (const handle of [...(this.handles.get(name) ?? [])]) {
      let unused = await this.disk.open(name, handle.mode === 'create' ? 'write' : handle.mode);
      if (this.handles.get(name)?.has(handle)) [handle.file, unused] = [unused, handle.file];
      await unused.close();
    }
  }
}
