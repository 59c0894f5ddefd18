import { close, url } from 'node:inspector';
import { listNodeOptions } from '../config/machine.ts';

/** Node handles SIGUSR1 on another thread, so the inspector can open shortly after the listener is added. */
const RECHECK_DELAY_MS = 100;

/**
 * Adds a SIGUSR1 listener. Without one, the signal opens Node's inspector, through which any local user can run code.
 * Also closes an inspector that was opened during module loading, unless an `--inspect` option requested it.
 */
export function disableInspectorSignal(): void {
  process.on('SIGUSR1', () => undefined);
  if (listNodeOptions().some((option) => /^--inspect(?:-brk|-wait)?(?:=|$)/.test(option))) return;
  closeInspector();
  setTimeout(closeInspector, RECHECK_DELAY_MS).unref();
}

function closeInspector(): void {
  if (url() !== undefined) close();
}
