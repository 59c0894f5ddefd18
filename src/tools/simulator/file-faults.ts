// Injects file corruption that the daemon must correct automatically. A file gets at most one fault, because two
// flipped bits in one frame, or two lost pages in one parity group, are uncorrectable.

import { isCompactedName } from '../../archive/parts.ts';
import type { SeededRandom } from '../../base/random.ts';
import { RESERVE_PREFIX } from '../../disk/reserve.ts';
import type { SimulatedDisk } from '../../disk/simulated-disk.ts';
import type { SimulatedFile } from '../../disk/simulated-file.ts';
import { PAGE_BYTES } from '../../log/frame.ts';

const FLIPPED_TAIL_BYTES = 256;
const PAGE_FAULTS = ['zeroed', 'unreadable', 'overwritten', 'misdirected'] as const;

type EventListener = (label: string, detail: string) => void;

interface FaultedPage {
  readonly name: string;
  readonly file: SimulatedFile;
  readonly offset: number;
  readonly original: Buffer;
}

export class FileFaults {
  private readonly random: SeededRandom;
  private readonly onEvent: EventListener;
  private readonly faultedFiles = new WeakSet<SimulatedFile>();
  /** The names of faulted compacted segments. All copies of a segment, local or remote, get one fault in total. */
  private readonly faultedCompactedNames = new Set<string>();
  private readonly faultedPages: FaultedPage[] = [];

  constructor(random: SeededRandom, onEvent: EventListener) {
    this.random = random;
    this.onEvent = onEvent;
  }

  flipBit(disk: SimulatedDisk): void {
    const { random } = this;
    const [name, file] = this.takeFile(disk, () => true) ?? [];
    if (!name || !file) return;
    // Do not scan a reserve file's bytes, because they are unseeded random data and the run must be deterministic.
    const writtenBytes = name.startsWith(RESERVE_PREFIX)
      ? file.size
      : file.bytes.findLastIndex((byte) => byte !== 0) + 1;
    // Half of the flips are in the file's tail, where no later frame proves that the data was synced.
    const tailOffset = Math.max(0, writtenBytes - 1 - random.nextInt(FLIPPED_TAIL_BYTES));
    const offset = random.isOneIn(2) ? tailOffset : random.nextInt(file.size);
    file.flipBits(offset, 1 << random.nextInt(8));
    this.onEvent('bit flips', ` in ${name} at ${offset}`);
  }

  /** Destroys one page of a compacted segment. A misdirected page is a copy of another page of the same file. */
  destroyPage(disk: SimulatedDisk): void {
    const { random } = this;
    const [name, file] = this.takeFile(disk, isCompactedName) ?? [];
    if (!name || !file) return;
    const copyPage = (start: number) => Buffer.from(file.bytes.subarray(start, start + PAGE_BYTES));
    const offset = random.nextInt(file.size / PAGE_BYTES) * PAGE_BYTES;
    this.faultedPages.push({ name, file, offset, original: copyPage(offset) });
    const fault = random.pickOne(PAGE_FAULTS);
    if (fault === 'unreadable') file.makeUnreadable(offset, offset + PAGE_BYTES);
    else if (fault === 'misdirected') file.corruptBytes(copyPage((offset + PAGE_BYTES) % file.size), offset);
    else file.corruptBytes(Buffer.alloc(PAGE_BYTES, fault === 'zeroed' ? 0 : random.nextBytes(61)), offset);
    this.onEvent(`pages ${fault}`, ` in ${name} at ${offset}`);
  }

  /** Describes a destroyed page that is still on `disk`. Returns undefined if there is none. */
  findUnrepairedPage(disk: SimulatedDisk): string | undefined {
    const page = this.faultedPages.find(({ name, file, offset, original }) => {
      const end = offset + PAGE_BYTES;
      const isRepaired = file.isReadable(offset, end) && original.equals(file.bytes.subarray(offset, end));
      return disk.files.get(name) === file && !isRepaired;
    });
    return page && `the page of ${page.name} at offset ${page.offset} is not rewritten`;
  }

  /** Returns whether the caller may inject a fault into file `name`. Returns true only once per compacted segment. */
  claimFault(name: string): boolean {
    if (this.faultedCompactedNames.has(name)) return false;
    if (isCompactedName(name)) this.faultedCompactedNames.add(name);
    return true;
  }

  /** Picks a file that has had no fault, and marks it as faulted. */
  private takeFile(disk: SimulatedDisk, isCandidate: (name: string) => boolean): [string, SimulatedFile] | undefined {
    const candidates = [...disk.files].filter(
      ([name, file]) =>
        isCandidate(name) && file.size > 0 && !this.faultedFiles.has(file) && !this.faultedCompactedNames.has(name),
    );
    if (candidates.length === 0) return undefined;
    const picked = this.random.pickOne(candidates);
    this.claimFault(picked[0]);
    this.faultedFiles.add(picked[1]);
    return picked;
  }
}
