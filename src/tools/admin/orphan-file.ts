import { ByteBuffer } from '../../base/byte-buffer.ts';
import type { Disk } from '../../disk/disk.ts';
import { withFile } from '../../disk/files.ts';
import type { Stream } from '../../types/stream/stream.ts';
import { toJsonBytes } from './findings.ts';
import type { OrphanSink } from './repair-scan.ts';
import { toKeyReference } from './report.ts';
import { KEY_CODEC } from './report-json.ts';
import type { StoredEntry } from './stored-entry.ts';

export const ORPHANS_NAME = 'lost+found.jsonl';

/** Writes each orphan entry as a JSON line. The file is created only if there is at least one orphan. */
export class OrphanFile implements OrphanSink {
  private readonly disk: Disk;
  private readonly buffer = new ByteBuffer(0);
  private fileBytes = 0;

  constructor(disk: Disk) {
    this.disk = disk;
  }

  addOrphan({ id, fields }: StoredEntry, stream: Stream | undefined): void {
    const key = stream && KEY_CODEC.encode(toKeyReference(stream));
    const line = JSON.stringify({ ...key, id: String(id), fields: fields.map(toJsonBytes) });
    this.buffer.appendBytes(Buffer.from(`${line}\n`));
  }

  async flush(): Promise<void> {
    const { buffer, fileBytes } = this;
    if (buffer.length === 0) return;
    await withFile(this.disk, ORPHANS_NAME, fileBytes === 0 ? 'create' : 'write', async (file) => {
      await file.write(buffer.slice(), fileBytes);
      await file.sync();
    });
    this.fileBytes += buffer.length;
    buffer.length = 0;
  }
}
