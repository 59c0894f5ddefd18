import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadConfiguration } from '../../src/config/configuration.ts';
import { REDIS_DIRECTIVES } from '../../src/config/redis-directives.ts';
import { createDefaultSettings, SETTINGS } from '../../src/config/settings.ts';
import { checkProtectedMode, createConfiguredUsers } from '../../src/server/access.ts';
import { resolveAddresses } from '../../src/transport/addresses.ts';
import { createTempDirectory } from '../support/temp-directory.ts';

function writeTempFile(text: string | Buffer): string {
  const path = join(createTempDirectory(), 'test.conf');
  writeFileSync(path, text);
  return path;
}

function loadFromText(text: string | Buffer, flags: string[] = [], environment = {}) {
  return loadConfiguration([writeTempFile(text), ...flags], environment);
}

function getErrorMessage(operation: () => unknown): string {
  try {
    operation();
  } catch (error) {
    return (error as Error).message;
  }
  throw new Error('expected the operation to throw');
}

test('a flag overrides a variable, which overrides the file, where the last line wins', () => {
  const text = 'port 1\ntimeout 1\nmaxclients 9\nmaxclients 1\n';
  const { settings } = loadFromText(text, ['--port', '3'], { MILLRACE_PORT: '2', MILLRACE_TIMEOUT: '2' });
  expect(settings).toEqual({ ...createDefaultSettings(), port: 3, timeout: 2, maxclients: 1 });
});

test('no directive is both a setting and ignored', () => {
  expect([...SETTINGS.keys()].filter((name) => REDIS_DIRECTIVES.has(name))).toEqual([]);
});

describe('a file', () => {
  test.each([
    ['CRLF', 'port 7000\r\n\r\nrequirepass a#b\r\nmaxmemory 2mb\r\n'],
    ['a byte order mark', '\ufeffport 7000\nrequirepass a#b\nmaxmemory 2mb'],
    ['tabs and comments', "\t# it's a comment\n\tport\t7000\t\n requirepass  a#b\nmaxmemory 2048kb\n"],
    ['quotes', 'port "7000"\nrequirepass "a\\x23b"\n"maxmemory" \'2mb\'\n'],
    ['capitals', 'PORT 7000\nRequirePass a#b\nMAXMEMORY 2MB\n'],
  ])('with %s is parsed like a plain file', (_, text) => {
    expect(loadFromText(text).settings).toEqual({
      ...createDefaultSettings(),
      port: 7000,
      requirepass: 'a#b',
      maxmemory: 2 ** 21,
    });
  });

  test.each([
    ['requirpass x', 'requirpass is not a setting. Did you mean requirepass?'],
    ['repl-timeuot 1', 'Did you mean repl-timeout?'],
    ['constructor 1', 'constructor is not a setting'],
    ['port', 'port needs a value'],
    ['port 1 # mine', 'A comment needs a line of its own'],
    ['port 70000', 'port cannot be "70000": argument must be between 0 and 65535'],
    ['maxmemory 1.5gb', 'argument must be a memory value'],
    ['cache-size 100000gb', 'about half of the system memory'],
    ['cache-size 0', 'argument must be between 1048576'],
    ['appendonly never', "must be 'yes' or 'no'"],
    ['dir "open', 'a quote is not closed'],
    ['replicaof 127.0.0.1 6380', 'cannot honour replicaof'],
    ['cluster-enabled yes', 'cannot honour cluster-enabled'],
    ['loadmodule /opt/auth.so', 'cannot honour loadmodule'],
    ['notify-keyspace-events KEt', 'cannot honour notify-keyspace-events'],
    ['databases 17', 'cannot honour databases'],
    ['include /no/such/file', 'cannot read /no/such/file'],
  ])('is rejected at the line `%s`', (line, problem) => {
    const message = getErrorMessage(() => loadFromText(`# first\n\n${line}\n`));
    expect(message).toContain('test.conf line 3: ');
    expect(message).toContain(problem);
  });

  test('selects a default with 0 or an empty value, as in Redis', () => {
    expect(loadFromText('maxmemory 0\nunixsocketperm 0\ntls-protocols ""\nlogfile ""').settings).toEqual(
      createDefaultSettings(),
    );
  });

  test('in UTF-16 is rejected with an encoding error', () => {
    expect(() => loadFromText(Buffer.from('\ufeffport 1\n', 'utf16le'))).toThrow('not UTF-8');
  });

  test('expands includes at their position, sorted by file name', () => {
    const directory = join(createTempDirectory(), 'conf.d');
    mkdirSync(directory);
    writeFileSync(join(directory, '2.conf'), 'port 2\ntimeout 2');
    writeFileSync(join(directory, '1.conf'), 'port 1\nmaxclients 1');
    writeFileSync(join(directory, '3.bak'), 'port 3');
    const { settings } = loadFromText(`maxclients 9\ninclude ${directory}/*.conf\ntimeout 9`);
    expect(settings).toMatchObject({ port: 2, maxclients: 1, timeout: 9 });
  });

  test('includes files through a wildcard in a directory name', () => {
    const directory = createTempDirectory();
    mkdirSync(join(directory, 'site'));
    writeFileSync(join(directory, 'site', 'port.conf'), 'port 7');
    expect(loadFromText(`include ${directory}/*/port.conf`).settings.port).toBe(7);
  });

  test('warns of an include pattern that matches no file', () => {
    const { settings, warnings } = loadFromText(`port 7\ninclude ${createTempDirectory()}/absent.d/*.conf`);
    expect(settings.port).toBe(7);
    expect(warnings).toEqual([
      { subject: expect.stringMatching(/line 2$/), message: expect.stringMatching(/no file/) },
    ]);
  });

  test('that includes itself is rejected', () => {
    const path = writeTempFile('');
    writeFileSync(path, `include ${path}`);
    expect(() => loadConfiguration([path], {})).toThrow('includes itself');
  });

  test('may contain ignored directives, with a warning for those that would change behaviour', () => {
    const { ignoredDirectives, warnings } = loadFromText(
      'save 1 1\nsave 2 2\nhz 10\nloadmodule /lib/rejson.so\ndaemonize yes',
    );
    expect([...ignoredDirectives.keys()]).toEqual(['save', 'hz', 'loadmodule', 'daemonize']);
    expect(warnings.map(({ subject }) => subject)).toEqual(['daemonize']);
  });
});

test.each([
  ['appendonly no\nappendfsync everysec', [], 'always'],
  ['appendfsync no\nappendonly NO', [], 'always'],
  ['', ['--appendfsync', 'no', '--appendonly', 'no'], 'always'],
  ['appendonly yes\nappendfsync no', ['--appendonly', 'no'], 'always'],
  ['appendonly no\nappendfsync everysec', ['--appendonly', 'yes'], 'everysec'],
  ['appendonly no', ['--appendfsync', 'everysec'], 'everysec'],
  ['appendfsync everysec', [], 'everysec'],
])('the file %j with the flags %j syncs as %s', (text, flags, policy) => {
  expect(loadFromText(text, flags).settings.appendfsync).toBe(policy);
});

describe('flags', () => {
  test.each([[['--bind', '*', '-::*']], [['--bind', '* -::*']], [['--BIND=* -::*']]])('%j lists addresses', (flags) => {
    expect(loadConfiguration([...flags, '--save', '', '--port', '1'], {}).settings.bind).toEqual([
      { host: '0.0.0.0', isOptional: false },
      { host: '::', isOptional: true },
    ]);
  });

  test.each([
    [['--requirepass "x"'], 'x'],
    [["--requirepass 'two words'"], 'two words'],
    [['--requirepass  "a\\x23b" '], 'a#b'],
    [['--requirepass ""'], ''],
    [['--requirepass ', 'x'], 'x'],
    [['--requirepass', '"x"'], '"x"'],
    [['--requirepass="x" y'], '"x" y'],
  ])('%j sets the password %j', (flags, password) => {
    expect(loadConfiguration(flags, {}).settings.requirepass).toBe(password);
  });

  test.each([
    ['--requirepass two words', 'takes one value'],
    ['--requirepass "open', 'a quote is not closed'],
    ['--save 60 1 --requirepass x', 'one argument holds several flags'],
  ])('%j in one argument is rejected', (flag, message) => {
    expect(() => loadConfiguration([flag], {})).toThrow(message);
  });

  test('that precede the file are rejected', () => {
    expect(() => loadConfiguration(['--save', '', 'redis.conf'], {})).toThrow('one file, and then flags');
  });

  test('that lack a value do not consume the next flag', () => {
    expect(loadConfiguration(['--save', '--requirepass', 'x'], {}).settings.requirepass).toBe('x');
  });
});

describe('variables', () => {
  test('that Kubernetes sets for a service named millrace are ignored', () => {
    const { settings, warnings } = loadConfiguration([], {
      MILLRACE_PORT: 'tcp://127.0.0.1:6379',
      MILLRACE_TLS_PORT: 'tcp://127.0.0.1:6380',
      MILLRACE_SERVICE_HOST: '127.0.0.1',
      MILLRACE_SERVICE_PORT_RESP: '6379',
      MILLRACE_PORT_6379_TCP_ADDR: '127.0.0.1',
    });
    expect([settings, warnings]).toEqual([createDefaultSettings(), []]);
  });

  test('fail startup if misspelt, and cause a warning if they resemble no setting', () => {
    expect(() => loadConfiguration([], { MILLRACE_REQUIRE_PASS: 'x' })).toThrow('Did you mean MILLRACE_REQUIREPASS?');
    expect(loadConfiguration([], { MILLRACE_HOST: 'x' }).warnings).toMatchObject([{ subject: 'MILLRACE_HOST' }]);
  });

  test('that are empty count as unset', () => {
    expect(loadFromText('requirepass x', [], { MILLRACE_REQUIREPASS: '' }).settings.requirepass).toBe('x');
  });
});

describe('users', () => {
  test('are read from every source, with passwords as the bytes that a client sends', () => {
    const aclfile = writeTempFile('# staff\nuser d on >it\'s"é\n');
    const configuration = loadFromText(`user a on >é\naclfile ${aclfile}`, ['--user', 'c', 'on', '>é', '-@all'], {
      MILLRACE_USER: 'b on >é\nbb on ">é é"',
    });
    const users = createConfiguredUsers(configuration);
    for (const [name, password] of Object.entries({ a: 'é', b: 'é', bb: 'é é', c: 'é', d: 'it\'s"é' })) {
      expect(users.authenticateUser(name, Buffer.from(password).toString('latin1'))?.name).toBe(name);
    }
  });

  test('cannot silently override requirepass', () => {
    expect(() =>
      createConfiguredUsers(loadFromText('user default on nopass ~* +@all', ['--requirepass', 'x'])),
    ).toThrow('line 1: this rule makes');
  });
});

test.each([
  ['requirepass hunter2 hunter2', []],
  ['requirepass "hunter2', []],
  ['requirepass=hunter2', []],
  ['requirpass hunter2', []],
  ['user ann on\n>hunter2', []],
  ['user ann on hunter2', []],
  ['', ['--requirepas=hunter2']],
  ['', ['--requirepass', 'a', 'hunter2']],
  ['', ['--requirepass', '--hunter2']],
])('the error for %j %j does not contain the password', (text, flags) => {
  expect(getErrorMessage(() => createConfiguredUsers(loadFromText(text, flags)))).not.toContain('hunter2');
});

test.each([
  ['bind 127.0.0.2 ::1 localhost', false],
  ['bind *', true],
  ['bind 127.0.0.1 -::*', true],
  ['bind *\nprotected-mode no', false],
  ['bind *\nrequirepass x', false],
  ['bind *\nuser default off', false],
  ['bind *\nuser ann on >x', true],
])('whether protected mode rejects %j: %s', async (text, isRejected) => {
  const configuration = loadFromText(text);
  const addresses = await resolveAddresses(configuration.settings.bind);
  const checkMode = () =>
    checkProtectedMode(configuration.settings, addresses, createConfiguredUsers(configuration).isDefaultPasswordless);
  if (isRejected) expect(checkMode).toThrow('protected-mode is yes');
  else expect(checkMode).not.toThrow();
});
