import { accessSync, constants, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** Metadata that is saved with every result. */
export interface RunEnvironment {
  readonly date: string;
  readonly machine: string;
  readonly appendfsync: string;
}

/** Contains each suite's latest results, in files named after the suite. */
export class ResultsDirectory {
  private readonly path: string;
  private readonly environment: RunEnvironment;

  /** Throws before any measurement if `path` is not writable. */
  constructor(path: string, environment: RunEnvironment) {
    this.path = path;
    this.environment = environment;
    mkdirSync(path, { recursive: true });
    accessSync(path, constants.W_OK);
  }

  save(suite: string, results: object, markdown: string, svg?: string): void {
    const stem = join(this.path, suite);
    writeFileSync(`${stem}.json`, `${JSON.stringify({ ...this.environment, ...results }, null, 2)}\n`);
    writeFileSync(`${stem}.md`, markdown);
    // Delete a stale chart from an earlier run.
    if (svg) writeFileSync(`${stem}.svg`, svg);
    else rmSync(`${stem}.svg`, { force: true });
    console.log(`\nWrote ${stem}.{json,md${svg ? ',svg' : ''}}\n`);
  }
}
