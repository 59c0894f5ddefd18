import type { BindAddress } from '../base/bind-address.ts';
import { OperatorError } from '../base/errors.ts';
import { fromBytes } from '../base/text.ts';
import { createCommandTable } from '../commands/registry.ts';
import type { Configuration } from '../config/configuration.ts';
import { createConfigError } from '../config/directive.ts';
import type { Settings } from '../config/settings.ts';
import { Users } from '../execution/access/users.ts';
import { isLoopback } from '../transport/addresses.ts';

export const createUsers = (): Users => new Users(createCommandTable());

/**
 * Creates the users from `requirepass` and the `user` directives. As in Redis, `user default` overrides `requirepass`
 * regardless of their order. Unlike in Redis, a directive that removes the `requirepass` password is an error.
 */
export function createConfiguredUsers({ settings, users: directives }: Configuration): Users {
  const users = createUsers();
  users.setDefaultPassword(settings.requirepass);
  for (const { args, origin } of directives) {
    try {
      users.defineUser(args[0], args.slice(1));
    } catch (error) {
      throw error instanceof OperatorError ? createConfigError(origin, fromBytes(error.message)) : error;
    }
    if (settings.requirepass && users.isDefaultPasswordless) {
      throw createConfigError(
        origin,
        'this rule makes the default user passwordless, but requirepass is set. Remove one',
      );
    }
  }
  return users;
}

export function checkProtectedMode(
  settings: Settings,
  addresses: readonly BindAddress[],
  isDefaultPasswordless: boolean,
): void {
  const exposed = addresses.find((address) => !isLoopback(address));
  if (!exposed || !isDefaultPasswordless || !settings['protected-mode']) return;
  throw new OperatorError(
    `cannot listen on ${exposed.host}: protected-mode is yes and the default user has no password. ` +
      'Set requirepass, or bind only to loopback, or set protected-mode no',
  );
}
