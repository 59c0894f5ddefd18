import { spawnSync } from 'node:child_process';

const PHP_LIBRARIES = ['Messenger', 'EventDispatcher', 'DependencyInjection'].map(
  (component) => `require 'Symfony/Component/${component}/autoload.php';`,
);

/**
 * The required programs. Running one with its `probe` arguments succeeds only if it has every feature the tests use.
 */
const PROGRAMS = {
  openssl: { probe: ['version'], source: "Debian's openssl" },
  php: {
    probe: ['-r', `new Redis(); ${PHP_LIBRARIES.join(' ')}`],
    source:
      "Debian's php-cli, php-redis, php-symfony-messenger, php-symfony-event-dispatcher and " +
      'php-symfony-dependency-injection',
  },
  'prometheus-redis-exporter': { probe: ['--version'], source: "Debian's prometheus-redis-exporter" },
  python3: {
    probe: ['-c', 'import redis; assert redis.VERSION >= (7,)'],
    source: "redis-py 7 or later, such as conda-forge's redis-py",
  },
};

/** Returns `program` if it succeeds with its `probe` arguments. Otherwise throws, naming the packages to install. */
export function requireProgram(program: keyof typeof PROGRAMS): string {
  const { probe, source } = PROGRAMS[program];
  if (spawnSync(program, probe).status === 0) return program;
  throw new Error(`This test needs ${program} on PATH, with ${source}. Install that, or let .ci/run do it.`);
}
