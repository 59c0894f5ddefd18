import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { OperatorError } from '../base/errors.ts';
import { fromBytes } from '../base/text.ts';
import type { Configuration } from '../config/configuration.ts';
import { SEGMENT_NAME } from '../log/segment.ts';

/** Maps each directive that names a Redis data file to its default value. */
const REDIS_FILES = { dbfilename: 'dump.rdb', appenddirname: 'appendonlydir', appendfilename: 'appendonly.aof' };

/** Throws if `dir` contains only Redis data, because an empty database there would look like data loss. */
export function rejectRedisData({ settings: { dir }, ignoredDirectives }: Configuration): void {
  const redisNames = Object.entries(REDIS_FILES).flatMap(([directive, defaultName]) => [
    defaultName,
    ...(ignoredDirectives.get(directive)?.args.map(fromBytes) ?? []),
  ]);
  const found = redisNames.find((name) => name && existsSync(join(dir, name)));
  if (!found || readdirSync(dir).some((name) => SEGMENT_NAME.test(name))) return;
  throw new OperatorError(
    `${dir} holds Redis's ${found}, which millrace cannot read. Give another dir or move it away, ` +
      'and then copy from the running Redis with millrace import redis://HOST:PORT',
  );
}
