// Checks a bucket's invariants after every write and deletion.
import { CATALOG_CODEC, MANIFEST_CODEC, MANIFEST_NAME } from '../../../archive/manifest.ts';
import { listPartObjects, type Parts, summarizeFiles } from '../../../archive/parts.ts';
import type { Bucket, RequestOrigin } from './bucket.ts';

export class BucketAudit {
  /** The maximum log end of any manifest so far. */
  logEnd = 0;
  /** True until the first upload completes. A standby cannot start before then. */
  isPartial = true;
  /** The sender of each applied manifest write. */
  readonly manifestWriters: object[] = [];
  private readonly bucket: Bucket;
  private readonly graceMs: number;
  private readonly reportViolation: (reason: string) => void;
  private readonly writes = new Map<string, RequestOrigin & { readonly tag: string }>();
  private readonly unreferencedAtMs = new Map<string, number>();
  private referenced = new Set<string>();
  private manifest?: ReturnType<typeof MANIFEST_CODEC.decode>;

  constructor(bucket: Bucket, graceMs: number, reportViolation: (reason: string) => void) {
    this.bucket = bucket;
    this.graceMs = graceMs;
    this.reportViolation = reportViolation;
    bucket.onChange = (name, origin) => {
      if (!bucket.objects.has(name)) this.checkDeletion(name);
      else if (name === MANIFEST_NAME) this.checkManifest(origin);
      else this.checkWrite(name, origin);
    };
  }

  get orphanObjects(): string[] {
    return [...this.bucket.objects.keys()].filter((name) => name !== MANIFEST_NAME && !this.referenced.has(name));
  }

  get requiredObjects(): string[] {
    return [MANIFEST_NAME, ...this.referenced];
  }

  /** Checks that no object of the evicted `file` is lost or corrupt. */
  checkEviction(file: string): void {
    const faulted = this.requiredObjects.find((name) => name.startsWith(file) && this.bucket.faultedObjects.has(name));
    if (faulted) this.reportViolation(`${file} was evicted while ${faulted} was lost or corrupt`);
  }

  /** Checks that every required object exists. Call after MR.WAITARCHIVE returns 1. */
  checkNothingMissing(): void {
    const missing = this.requiredObjects.find((name) => !this.bucket.objects.has(name));
    if (missing) this.reportViolation(`MR.WAITARCHIVE returned 1 while ${missing} was lost`);
  }

  /** Lists the orphan segment objects that `writer` uploaded after `sinceMs`, excluding delayed requests. */
  listKnownOrphans(writer: object, sinceMs: number): string[] {
    return this.orphanObjects.filter((name) => {
      const write = this.writes.get(name);
      return /\.(log|blocks)\./.test(name) && write?.sender === writer && !write.isDelayed && write.sentAtMs > sinceMs;
    });
  }

  private checkWrite(name: string, origin: RequestOrigin): void {
    const tag = this.bucket.objects.get(name)?.tag as string;
    if (tag !== (this.writes.get(name)?.tag ?? tag) && !name.startsWith('probe.'))
      this.reportViolation(`immutable object ${name} changed`);
    this.writes.set(name, { ...origin, tag });
  }

  private checkDeletion(name: string): void {
    const unreferencedMs = this.bucket.clock.elapsedMs() - (this.unreferencedAtMs.get(name) ?? -Infinity);
    if (name === MANIFEST_NAME || this.referenced.has(name))
      this.reportViolation(`${name} was deleted while referenced`);
    else if (unreferencedMs < this.graceMs)
      this.reportViolation(`${name} was deleted ${Math.round(unreferencedMs)} ms into its grace period`);
  }

  private checkManifest({ sender }: RequestOrigin): void {
    const { objects, faultedObjects, clock } = this.bucket;
    const manifest = MANIFEST_CODEC.decode(objects.get(MANIFEST_NAME)?.bytes as Uint8Array, MANIFEST_NAME);
    const { epoch, owner, catalog } = manifest;
    const before = this.manifest ?? manifest;
    // A rebuilt manifest derives its epoch from the objects, and initially omits the local files.
    const isRebuilt = manifest.isPartial && this.bucket.faultedObjects.size > 0;
    if (!isRebuilt && (epoch < before.epoch || (epoch === before.epoch && owner !== before.owner)))
      this.reportViolation(`a manifest of epoch ${epoch} followed another writer's of epoch ${before.epoch}`);

    const listed = Object.entries({ ...(catalog && this.readCatalog(catalog)), ...manifest.files });
    const files = new Map(listed.filter((file): file is [string, Parts] => file[1] !== null));
    const { logEnd } = summarizeFiles(files);
    const parts = [...files].flatMap(([name, fileParts]) => listPartObjects(name, fileParts));
    const referenced = new Set([...parts.map(({ object }) => object), ...(catalog ? [catalog] : [])]);
    for (const name of referenced)
      if (!objects.has(name) && !faultedObjects.has(name) && !isRebuilt)
        this.reportViolation(`a manifest references missing object ${name}`);
    if (!manifest.isPartial && logEnd < this.logEnd)
      this.reportViolation(`a manifest's log end regressed from ${this.logEnd} to ${logEnd}`);

    for (const name of this.referenced) if (!referenced.has(name)) this.unreferencedAtMs.set(name, clock.elapsedMs());
    this.manifestWriters.push(sender);
    this.logEnd = Math.max(this.logEnd, logEnd);
    this.isPartial = manifest.isPartial;
    this.referenced = referenced;
    this.manifest = manifest;
  }

  private readCatalog(name: string): Record<string, Parts> | undefined {
    const object = this.bucket.faultedObjects.get(name) ?? this.bucket.objects.get(name);
    return object && CATALOG_CODEC.decode(object.bytes, name).files;
  }
}
