import type { ScenarioContext } from '../scale/scenario.ts';
import type { ScenarioSession } from '../scale/scenario-session.ts';
import { createHttpAccess, fetchBody, getOrigin } from './access.ts';

/** Runs `measure` on a new millrace process that serves HTTP at `origin`. */
export async function runOnHttpDaemon<T>(
  context: ScenarioContext,
  measure: (session: ScenarioSession, origin: string) => Promise<T>,
) {
  const { flags, endpoint } = await createHttpAccess();
  return context.runOnMillrace((session) => measure(session, getOrigin(endpoint)), flags);
}

/** Makes the daemon load its HTTP libraries before the measurement. It loads them on the first HTTP connection. */
export async function warmUpHttp(session: ScenarioSession, origin: string): Promise<void> {
  await session.runUnprobed(() => fetchBody(`${origin}/healthz`));
}
