// Every write command's estimate is compared with the actual log bytes and memory growth.
import { expect, test } from 'vitest';
import { createSeededRandom, type SeededRandom } from '../../src/base/random.ts';
import type { Argument } from '../../src/client/encoder.ts';
import { createCommandTable } from '../../src/commands/registry.ts';
import { estimateCost, getLinearLogBytes } from '../../src/execution/admission/admission.ts';
import { CostEstimate } from '../../src/execution/admission/estimate.ts';
import type { TableEntry } from '../../src/execution/command-table.ts';
import type { Request } from '../../src/execution/request.ts';
import { Simulation } from '../../src/tools/simulator/simulation.ts';
import { createRange } from '../support/entries.ts';

const SEED_COUNT = Number(process.env.COST_SEEDS ?? 6);
const STEP_COUNT = 500;
/**
 * Tolerance for memory growth that admission ignores: deleting an entry re-encodes the next index record, which can
 * double the buffer of its leaf.
 */
const REMOVAL_TOLERANCE_BYTES = 2048;
const REMOVES_ENTRIES = /^(xdel|xdelex|xackdel|xack|xtrim|mr\.unschedule)$/;

type Generators = Record<string, () => Argument[]>;

/** For each write command, a function that returns its arguments. */
function createGenerators(random: SeededRandom, simulation: Simulation): Generators {
  const pickRandom = <T>(...choices: T[]): T => choices[random.nextInt(choices.length)];
  const pickOptional = (...args: Argument[]): Argument[] => pickRandom(args, []);
  const generateText = (): string =>
    pickRandom('v', 'é'.repeat(random.nextInt(400)), 'x'.repeat(random.nextInt(2000)), `${random.nextInt(50)}`);
  const pickStreamKey = (): string => pickRandom('s', 's', 's', 't', 'ü'.repeat(150));
  const pickAnyKey = (): string => pickRandom(pickStreamKey(), 'string', 'z', 'y', 'other', 'other');
  const pickRareKey = (): string => (random.nextInt(4) === 0 ? pickAnyKey() : 'other');
  const pickGroup = (): string => pickRandom('g', 'g', 'h', 'ñ'.repeat(100));
  const pickConsumer = (): string => pickRandom('c', 'c', 'd', `${'ç'.repeat(200)}${random.nextInt(9)}`);
  const getDatabase = () => simulation.storage.store.keyspace.databases[0];
  const findKey = (name: string) => getDatabase().get(Buffer.from(name).toString('latin1'));
  const pickIds = (key: string): string[] => {
    const entries = findKey(key)?.entries;
    if (!entries?.length) return ['1-0'];
    const [first, stride] = [random.nextInt(entries.length), pickRandom(1, 2, 64)];
    return createRange(1, pickRandom(1, 3, 150)).map(
      (step) => `${entries.getIdAtRank((first + step * stride) % entries.length)}`,
    );
  };
  const pickCountedIds = (key: string): Argument[] => {
    const list = pickIds(key);
    return ['IDS', list.length, ...list];
  };
  const createStreamGenerator = (generate: (key: string) => Argument[]) => (): Argument[] => {
    const key = pickStreamKey();
    return [key, ...generate(key)];
  };
  const pickReferencePolicy = (): Argument[] => pickOptional(pickRandom('KEEPREF', 'DELREF', 'ACKED', 'ACKED'));
  const generateTrimOptions = (key: string): Argument[] =>
    pickRandom(['MAXLEN', pickRandom(0, 300, 1000)], ['MINID', pickIds(key)[0]], ['MAXLEN', '~', 5, 'LIMIT', 40]);
  const generateAddOptions = (key: string): Argument[] => [
    ...(random.nextInt(4) === 0 ? [...pickReferencePolicy(), ...generateTrimOptions(key)] : []),
    ...pickRandom<Argument[]>(
      ['*'],
      ['*'],
      ['IDMP', `p${generateText()}`, `m${generateText()}`, '*'],
      ['IDMPAUTO', 'p', '*'],
      [`${2 ** 45}-*`],
    ),
  ];
  const generateMembers = (): string[] =>
    createRange(1, pickRandom(1, 40)).map(() => `${generateText()}${random.nextInt(9)}`);
  const generateExpiryArgs = (): Argument[] => [pickRareKey(), pickRandom(-1, 1, 2e12)];
  return {
    xadd: createStreamGenerator((key) => [...generateAddOptions(key), 'f', generateText()]),
    'mr.add': createStreamGenerator((key) => [
      ...generateAddOptions(key),
      ...createRange(1, pickRandom(1, 400, 400)).flatMap(() => [1, 'f', 'v'.repeat(random.nextInt(40))]),
    ]),
    xtrim: createStreamGenerator((key) => [...generateTrimOptions(key), ...pickReferencePolicy()]),
    xdel: createStreamGenerator(pickIds),
    xdelex: createStreamGenerator((key) => [...pickReferencePolicy(), ...pickCountedIds(key)]),
    xackdel: createStreamGenerator((key) => [pickGroup(), ...pickReferencePolicy(), ...pickCountedIds(key)]),
    xsetid: createStreamGenerator((key) => [`${findKey(key)?.lastId ?? 1}`, ...pickOptional('ENTRIESADDED', 2 ** 50)]),
    xcfgset: createStreamGenerator(() => ['IDMP-DURATION', 1 + random.nextInt(86_400), 'IDMP-MAXSIZE', 10_000]),
    'xgroup|create': createStreamGenerator(() => [pickGroup(), 0, 'MKSTREAM']),
    'xgroup|createconsumer': createStreamGenerator(() => [pickGroup(), pickConsumer()]),
    'xgroup|delconsumer': createStreamGenerator(() => [pickGroup(), pickConsumer()]),
    'xgroup|destroy': createStreamGenerator(() => [pickRandom(pickGroup(), 'h')]),
    'xgroup|setid': createStreamGenerator(() => [pickGroup(), pickRandom(0, 0, '$'), 'ENTRIESREAD', 2 ** 50]),
    xreadgroup: () => {
      const keys = createRange(1, pickRandom(1, 1, 3)).map(pickStreamKey);
      return [
        ...[
          'GROUP',
          pickGroup(),
          pickConsumer(),
          ...pickOptional('COUNT', pickRandom(1, 200)),
          ...pickOptional('CLAIM', 0),
        ],
        ...pickRandom([], [], ['NOACK']),
        ...['STREAMS', ...keys, ...keys.map(() => pickRandom('>', '>', '0'))],
      ];
    },
    xautoclaim: createStreamGenerator(() => [
      pickGroup(),
      pickConsumer(),
      0,
      0,
      ...pickOptional('COUNT', pickRandom(1, 100_000)),
      ...pickOptional('JUSTID'),
    ]),
    xclaim: createStreamGenerator((key) => [
      ...[pickGroup(), pickConsumer(), 0, ...pickIds(key)],
      ...[...pickOptional('FORCE'), ...pickOptional('RETRYCOUNT', 2 ** 52), ...pickOptional('LASTID', pickIds(key)[0])],
    ]),
    xack: createStreamGenerator((key) => [pickGroup(), ...pickIds(key)]),
    xnack: createStreamGenerator((key) => [
      pickGroup(),
      pickRandom('SILENT', 'FAIL', 'FATAL'),
      ...pickCountedIds(key),
      ...pickOptional('FORCE'),
    ]),
    'mr.retain': createStreamGenerator(() => [
      ...pickOptional('ACKED'),
      ...pickOptional('MAXLEN', 700),
      ...pickOptional('MAXAGE', 600_000),
    ]),
    'mr.policy': createStreamGenerator(() => [
      ...[
        pickGroup(),
        ...pickOptional('ACKWAIT', pickRandom(1, 1e6)),
        ...pickOptional('BACKOFF', createRange(1e11, 1e11 + 50).join()),
      ],
      ...[...pickOptional('MAXDELIVER', 2, 'DEADLETTER', 'dead'), ...pickOptional('MAXPENDING', 500)],
    ]),
    'mr.schedule': createStreamGenerator(() => ['IN', pickRandom(1, 1e9), 'f', generateText()]),
    'mr.unschedule': createStreamGenerator((key) => {
      const internalStream = simulation.storage.store.keyspace.databases[16].get(`scheduled:${key}`);
      return [`${internalStream?.entries.getFirst()?.id ?? 1}`];
    }),
    'mr.redrive': () => ['dead', 'COUNT', 50],
    del: () => [pickRareKey(), pickRareKey()],
    unlink: () => [pickRareKey()],
    getdel: () => ['string'],
    rename: () => [pickAnyKey(), pickAnyKey()],
    renamenx: () => [pickAnyKey(), pickAnyKey()],
    flushdb: () => pickOptional('SYNC'),
    flushall: () => pickOptional('SYNC'),
    expire: generateExpiryArgs,
    pexpire: generateExpiryArgs,
    expireat: generateExpiryArgs,
    pexpireat: generateExpiryArgs,
    persist: () => [getDatabase().expiries.earliest?.name ?? 'other'],
    set: () => [
      pickRandom('string', pickRareKey()),
      generateText(),
      ...pickOptional('NX'),
      ...pickOptional('PXAT', pickRandom(1, 2e12)),
    ],
    incr: () => [pickRandom('string', 'counter')],
    incrby: () => [pickRandom('string', 'counter'), -(2 ** 50)],
    zadd: () => [
      pickRandom('z', 'y'),
      ...pickOptional('CH'),
      ...generateMembers().flatMap((name) => [random.nextInt(100), name]),
    ],
    zrem: () => [pickRandom('z', 'y'), ...generateMembers(), findKey('z')?.members?.slice(0, 1)[0]?.name ?? 'none'],
    zpopmin: () => [pickRandom('z', 'y'), ...pickOptional(pickRandom(3, 1e6))],
  };
}

const WRITE_COMMAND_NAMES = createCommandTable()
  .all.filter(({ usageClass }) => usageClass)
  .map(({ command }) => command.name);
/** Commands that are generated more often, because they build the state that makes other commands expensive. */
const FREQUENT_NAMES = ['mr.add', 'xgroup|create', 'xreadgroup', 'xreadgroup', 'xack', 'xadd', 'zadd'];

test('every write command has a generator', () => {
  expect(Object.keys(createGenerators(createSeededRandom(1), new Simulation())).sort()).toEqual(
    WRITE_COMMAND_NAMES.toSorted(),
  );
});

test('no command or transaction logs or allocates more than its estimate', { timeout: 600_000 }, async () => {
  const namesWithEffects = new Set<string>();
  for (let seed = 1; seed <= SEED_COUNT; seed++) await checkEstimates(seed, namesWithEffects);
  expect([...namesWithEffects].sort()).toEqual(WRITE_COMMAND_NAMES.toSorted());
});

async function checkEstimates(seed: number, namesWithEffects: Set<string>): Promise<void> {
  const simulation = await Simulation.start({ seed, limits: { segmentBytes: 64 * 1024 * 1024 } });
  const { store, log } = simulation.storage;
  const { broker } = simulation.services;
  if (seed % 3 === 0) {
    const retention = { maxLength: null, maxBytes: null, maxAgeMs: 1e6, removesAcked: true, rejectsWhenFull: false };
    const policy = {
      ackWaitMs: 1,
      backoffMs: [],
      maxDeliveries: 2,
      deadLetterKey: 'dead',
      maxPending: null,
      consumerTtlMs: null,
    };
    broker.defaults.retentions.push({ key: (name) => name !== 'dead', retention });
    broker.defaults.policies.push({ key: () => true, group: () => true, policy });
  }
  const random = createSeededRandom(seed);
  const generators = createGenerators(random, simulation);
  const pickName = (): string => {
    const names = random.nextInt(2) === 0 ? FREQUENT_NAMES : WRITE_COMMAND_NAMES;
    const name = names[random.nextInt(names.length)];
    return name.startsWith('flush') && random.nextInt(3) > 0 ? pickName() : name;
  };
  const measureUsage = () => ({ logBytes: log.writer.acceptedBytes, memoryBytes: store.keyspace.memoryBytes });
  const { table } = simulation.services;

  // EXEC's handler is wrapped, so that nothing else runs between the estimate and the measurement.
  const exec = table.findByName('exec') as TableEntry;
  const { handler } = exec;
  let checkBounds = (): void => undefined;
  Object.assign(exec, {
    handler(request, session) {
      const commands = session.transaction.queued as Array<[TableEntry, Request]>;
      const names = commands.map(([{ command }]) => command.name);
      const isPrecise = random.nextInt(2) === 0;
      // The estimate includes the full cost of an `isSelfLimiting` command only if `isTransaction` is set.
      const isTransaction = commands.length > 1 || Boolean(commands[0][0].costModel?.isSelfLimiting);
      broker.runPostCommandHooks();
      const estimate = estimateCost(session, new CostEstimate(session, { isTransaction, isPrecise }), commands);
      const isLinear = commands.every(([{ costModel }, queued]) => costModel?.isLinear(queued));
      const linearBytes = commands.reduce((sum, [, queued]) => sum + getLinearLogBytes(queued), 0);
      const label = `seed ${seed}: ${commands.map(([, queued]) => queued.getTextsFrom(0).join(' ').slice(0, 70)).join('; ')}`;
      const before = measureUsage();
      handler(request, session);
      broker.runPostCommandHooks();
      const after = measureUsage();
      const logBytes = after.logBytes - before.logBytes;
      if (logBytes > 0 && names.length === 1) namesWithEffects.add(names[0]);
      const toleranceBytes = REMOVAL_TOLERANCE_BYTES * names.filter((name) => REMOVES_ENTRIES.test(name)).length;
      checkBounds = () => {
        expect(logBytes, label).toBeLessThanOrEqual(estimate.logBytes + estimate.deferredLogBytes);
        if (isLinear) expect(logBytes, label).toBeLessThanOrEqual(linearBytes + estimate.deferredLogBytes);
        expect(after.memoryBytes - before.memoryBytes, label).toBeLessThanOrEqual(
          estimate.memoryBytes + toleranceBytes,
        );
      };
    },
  });

  for (let step = 0; step < STEP_COUNT; step++) {
    const names = createRange(1, random.nextInt(3) === 0 ? 2 + random.nextInt(8) : 1).map(pickName);
    const commands = names.map((name) => [...name.split('|'), ...generators[name]()]);
    const redriveIndex = names.indexOf('mr.redrive');
    if (redriveIndex >= 0) {
      // MR.REDRIVE cannot run in a transaction, and admits each dead letter separately.
      if (Number(await simulation.call(...commands[redriveIndex])) > 0) namesWithEffects.add('mr.redrive');
      continue;
    }
    if (names.length > 1 && random.nextInt(8) === 0) commands.splice(1, 0, ['SELECT', 1]);
    checkBounds = () => expect.unreachable('EXEC did not run');
    await simulation.callCommands([['MULTI'], ...commands, ['EXEC'], ['SELECT', 0]]);
    checkBounds();
    if (random.nextInt(10) === 0) await simulation.clock.advanceTime(20);
  }
  expect(simulation.failures).toEqual([]);
}
