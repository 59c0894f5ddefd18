// Observes compaction in a run: simulates the encoder thread's latency, audits each new file, and counts events.

import { isCompactedName } from '../../archive/parts.ts';
import { sleep } from '../../base/clock.ts';
import type { SimulatedDisk } from '../../disk/simulated-disk.ts';
import { EntryCursor } from '../../index/entry-index.ts';
import { encodeCompactedSegment, type SegmentContents } from '../../log/compacted/layout.ts';
import { getLastPageNumber, getPageNumber } from '../../log/frame.ts';
import { isCompactedPage, type Segment } from '../../log/segment.ts';
import type { Segments } from '../../log/segments.ts';
import type { Effect } from '../../types/effects.ts';
import { PageRangeAudit } from './compaction-audit.ts';
import type { Simulation } from './simulation.ts';
import type { WorkloadContext } from './workload.ts';

export class CompactionProbe {
  /** The maximum duration of encoding one segment, in clock steps. */
  maxEncodeSteps = 0;
  /** True while the writer's compaction has read its entries but has not committed their `relocate` effects. */
  isEncoding = false;
  private readonly context: WorkloadContext;
  private readonly audits = new WeakMap<SimulatedDisk, PageRangeAudit>();
  /** The compacted segments from which the current compaction has moved entries. */
  private readonly compactedSources = new Set<Segment | undefined>();

  constructor(context: WorkloadContext) {
    this.context = context;
  }

  /** Call before each start of `simulation`. */
  installEncoder(simulation: Simulation): void {
    this.isEncoding = false;
    simulation.encodeSegment = (contents) => this.encodeSegment(simulation, contents);
  }

  /** Call before the disk executes `call`. */
  recordDiskCall(call: string): void {
    const { context } = this;
    const { disk } = context.simulation;
    const [operation, name, , newName] = call.split(' ');
    if (operation === 'remove' && isCompactedName(name)) context.countEvent('compacted segments deleted');
    if (operation !== 'rename' || !isCompactedName(newName)) return;
    context.countEvent('compacted segments created');
    const audit = this.audits.get(disk) ?? new PageRangeAudit();
    this.audits.set(disk, audit);
    const violation = audit.recordFile(newName, context.simulation.getFile(name).bytes);
    if (violation) context.reportViolation(violation);
  }

  /** Call before `effect` is applied to the store whose files are `segments`. */
  recordEffect(effect: Effect, segments: Segments): void {
    const { context, compactedSources } = this;
    if (effect.kind === 'allocatePages') compactedSources.clear();
    if (effect.kind !== 'relocate') return;
    const cursor = new EntryCursor(effect.stream.entries);
    if (!cursor.seek(effect.id)) return;
    const page = getPageNumber(cursor.position);
    if (!isCompactedPage(page)) return;
    if (getLastPageNumber(cursor) > page) context.countEvent('entries rewritten that span blocks');
    const previousCount = compactedSources.size;
    compactedSources.add(segments.findAtOrBefore(page));
    if (compactedSources.size === previousCount) return;
    context.countEvent(previousCount === 0 ? 'compacted segments rewritten' : 'compacted segments merged');
  }

  private async encodeSegment(simulation: Simulation, contents: SegmentContents): Promise<Uint8Array> {
    const { clock, random } = simulation;
    this.isEncoding = simulation === this.context.simulation;
    await sleep(clock, random.nextInt(this.maxEncodeSteps + 1) * clock.stepMs);
    this.isEncoding = false;
    return encodeCompactedSegment(contents);
  }
}
