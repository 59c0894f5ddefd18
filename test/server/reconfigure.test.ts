import { expect, test } from 'vitest';
import { loadConfiguration } from '../../src/config/configuration.ts';
import { createConfiguredUsers } from '../../src/server/access.ts';
import { applySettings } from '../../src/server/reconfigure.ts';
import { RunningSettings } from '../../src/server/running-settings.ts';

/** Creates the running settings of a daemon bound to all addresses, with mock components. */
function createExposedSettings(...flags: string[]) {
  const configuration = loadConfiguration(['--bind', '*', ...flags], {});
  const users = createConfiguredUsers(configuration);
  const components = {
    users,
    addresses: configuration.settings.bind,
    processLimits: { maxClients: 10_000 },
    listeners: {},
    logger: { info() {} },
    storage: { limits: {}, capacity: { invalidateCredit() {} }, log: { writer: { policy: 'always' } } },
  };
  const settings = new RunningSettings(configuration.settings, (next, changed) =>
    applySettings(components, next, changed),
  );
  return { users, setConfig: (changes: Record<string, string>) => settings.applyChanges(Object.entries(changes)) };
}

test('the password of an exposed daemon can be removed only along with protected mode', () => {
  const { users, setConfig } = createExposedSettings('--requirepass', 'x');
  expect(() => setConfig({ requirepass: '' })).toThrow('protected-mode is yes');
  expect(users.isDefaultPasswordless).toBe(false);
  setConfig({ requirepass: '', 'protected-mode': 'no' });
  expect(users.isDefaultPasswordless).toBe(true);
});

test("an empty requirepass cannot remove a user rule's password either", () => {
  const { setConfig } = createExposedSettings('--user', 'default on >x');
  expect(() => setConfig({ requirepass: '' })).toThrow('protected-mode is yes');
});

test('protected mode can be turned on for an exposed daemon only along with a password', () => {
  const { users, setConfig } = createExposedSettings('--protected-mode', 'no');
  expect(() => setConfig({ 'protected-mode': 'yes' })).toThrow('protected-mode is yes');
  setConfig({ 'protected-mode': 'yes', requirepass: 'x' });
  expect(users.isDefaultPasswordless).toBe(false);
});
