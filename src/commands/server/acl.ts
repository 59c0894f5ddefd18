import { ClientError } from '../../base/errors.ts';
import { defineCommand, defineContainer } from '../../execution/command.ts';
import { createSyntaxError } from '../../execution/errors.ts';
import type { Request } from '../../execution/request.ts';
import type { Session, SessionCommand } from '../../execution/session.ts';

export function authenticateSession(session: Session, userName: string, password: string): void {
  const user = session.services.users.authenticateUser(userName, password);
  if (!user) {
    session.services.statistics.denials.password++;
    throw new ClientError('WRONGPASS invalid username-password pair or user is disabled.');
  }
  session.setUser(user, true);
}

function handleAuth(request: Request, session: Session): void {
  const defaultUser = session.services.users.default;
  if (request.count > 3) throw createSyntaxError();
  if (request.count === 2 && defaultUser.acceptsAnyPassword) {
    throw new ClientError(
      'ERR AUTH <password> called without any password configured for the default user. Are you sure your ' +
        'configuration is correct?',
    );
  }
  const userName = request.count === 3 ? request.getText(1) : defaultUser.name;
  authenticateSession(session, userName, request.getText(request.count - 1));
  session.reply.writeStatus('OK');
}

export const AUTH_COMMAND: SessionCommand = defineCommand('auth', -2, ['fast', 'no_auth'], handleAuth, {
  help: ['[<username>] <password>', 'Authenticate, as `default` unless a user is named.'],
});

export const ACCESS_COMMANDS: SessionCommand[] = [
  defineContainer('acl', 'Inspect access control.'),
  defineCommand('acl|whoami', 2, [], (_request, { reply, user }) => reply.writeBulk(user.name), {
    help: ['', "Return this connection's user."],
  }),
];
