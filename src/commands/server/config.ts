import { defineCommand, defineContainer } from '../../execution/command.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import { matchesGlob, parsePatternArgument } from '../../execution/glob.ts';
import type { SettingChange } from '../../execution/live-settings.ts';
import { writeFieldName } from '../../execution/reply.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

function handleConfigGet(request: Request, session: Session): void {
  const { settings } = session.services;
  const { reply } = session;
  const unmatched = new Set(settings.keys());
  const found: Array<[shownName: string, value: string]> = [];
  for (let index = 2; index < request.count; index++) {
    const pattern = parsePatternArgument(request, index, session);
    const lowerCase = pattern.toLowerCase();
    for (const name of /[*?[\\]/.test(pattern) ? unmatched : [lowerCase]) {
      if (!matchesGlob(lowerCase, name) || !unmatched.delete(name)) continue;
      // An exact name is echoed in the client's letter case.
      found.push([name === lowerCase ? pattern : name, settings.get(name) ?? '']);
    }
  }
  reply.writeMapHeader(found.length);
  for (const [name, value] of found) writeFieldName(reply, name).writeBulk(value);
}

function handleConfigSet(request: Request, { reply, services }: Session): void {
  if (request.count % 2 !== 0) throw createSyntaxError();
  const changes: SettingChange[] = [];
  for (let index = 2; index < request.count; index += 2)
    changes.push([request.getText(index), request.getText(index + 1)]);
  services.settings.applyChanges(changes);
  reply.writeStatus('OK');
}

function handleConfigResetStat(_request: Request, { reply, services }: Session): void {
  const { statistics, table, storage } = services;
  statistics.reset();
  for (const entry of table.all) entry.resetCounts();
  storage.store.expiredKeys = storage.store.entriesAdded = 0;
  reply.writeStatus('OK');
}

export const CONFIG_COMMANDS: SessionCommand[] = [
  defineContainer('config', 'Inspect and change settings.'),
  defineCommand('config|get', -3, ['admin'], handleConfigGet, {
    help: ['<pattern> [<pattern> ...]', 'Show the settings whose names match.'],
  }),
  defineCommand('config|set', -4, ['admin'], handleConfigSet, {
    help: ['<name> <value> [<name> <value> ...]', 'Change settings atomically, until the daemon stops.'],
  }),
  defineCommand('config|resetstat', 2, ['admin'], handleConfigResetStat, { help: ['', "Reset INFO's counters."] }),
];
