// The commands that produce the golden data. Arguments are separated by spaces, and each character is one byte.
const DAY_MS = 86_400_000;
const EXPIRY_MS = 7_258_118_400_000;
const MAX_UINT64 = '18446744073709551615';

/** A command line, or a duration in milliseconds by which the clock advances. */
export type Step = string | number;

export const toArguments = (line: string) => line.split(' ').map((argument) => Buffer.from(argument, 'latin1'));

const addEntries = (key: string, count: number) =>
  Array.from({ length: count }, (_, index) => `XADD ${key} ${index + 1}-0 n ${index + 1}`);

/**
 * Returns steps that log every effect kind except `move`, on keys that start with `prefix`, and flush
 * `flushedDatabase`.
 */
export function createKeys(prefix: string, flushedDatabase: number): Step[] {
  const steps: Step[] = [
    ...addEntries('@orders', 12),
    'XGROUP CREATE @orders workers 0',
    'XGROUP CREATE @orders audit 0 ENTRIESREAD 0',
    'XGROUP CREATE @orders destroyed $',
    'XGROUP DESTROY @orders destroyed',
    'XGROUP CREATECONSUMER @orders workers idle',
    'XREADGROUP GROUP workers first COUNT 8 STREAMS @orders >',
    7,
    'XREADGROUP GROUP audit reader COUNT 2 NOACK STREAMS @orders >',
    'XGROUP SETID @orders audit 5-0 ENTRIESREAD 5',
    'XACK @orders workers 3-0',
    'XCLAIM @orders workers second 0 5-0 4-0',
    'XCLAIM @orders workers second 0 6-0 RETRYCOUNT 5000000000',
    'XNACK @orders workers FAIL IDS 2 8-0 7-0',
    'XGROUP CREATECONSUMER @orders workers removed',
    'XGROUP DELCONSUMER @orders workers removed',
    'XDEL @orders 10-0',
    'XTRIM @orders MINID 2-0',
    `PEXPIREAT @orders ${EXPIRY_MS}`,

    ...addEntries('@references', 6),
    'XGROUP CREATE @references g 0',
    'XREADGROUP GROUP g c COUNT 5 STREAMS @references >',
    'XTRIM @references MINID 2-0 DELREF',
    'XACK @references g 3-0 4-0',
    'XTRIM @references MAXLEN 3 ACKED',

    'XADD @ids 0-1 f first',
    'XADD @ids 0-2 f repeated f name',
    'XADD @ids 7-0 f x',
    'XADD @ids 9-5 f x',
    `XADD @ids 4294967296-4294967296 large ${'0123456789'.repeat(900)}`,
    `XADD @ids ${MAX_UINT64}-7 f last`,
    `XSETID @ids ${MAX_UINT64}-9 ENTRIESADDED 9007199254740993 MAXDELETEDID 3-3`,

    'XGROUP CREATE @capped g 0 MKSTREAM',
    'MR.RETAIN @capped MAXLEN 3',
    ...addEntries('@capped', 5),
    `MR.RETAIN @acked MAXLEN 100 MAXBYTES 5000000000 MAXAGE ${400 * DAY_MS} ACKED WHENFULL REFUSE`,
    'XGROUP CREATE @acked g 0',
    ...addEntries('@acked', 4),
    'XREADGROUP GROUP g c COUNT 3 STREAMS @acked >',
    'XACK @acked g 1-0 3-0',
    'MR.RETAIN @cleared MAXLEN 1',
    'MR.RETAIN @cleared',
    'XGROUP CREATE @cleared g 0',
    'MR.POLICY @cleared g MAXPENDING 1',
    'MR.POLICY @cleared g',

    ...addEntries('@jobs', 4),
    'XGROUP CREATE @jobs g 0',
    'MR.POLICY @jobs g ACKWAIT 100 MAXDELIVER 2 DEADLETTER @dead\xff CONSUMERTTL 1000',
    'XREADGROUP GROUP g expired COUNT 3 STREAMS @jobs >',
    200,
    'XREADGROUP GROUP g expired COUNT 3 STREAMS @jobs >',
    2500,
    `MR.POLICY @jobs g ACKWAIT ${90 * DAY_MS} BACKOFF 0,1000,${DAY_MS} MAXDELIVER 5 DEADLETTER @dead\xff MAXPENDING 70000 CONSUMERTTL ${100 * DAY_MS}`,
    'XDEL @jobs 1-0',
    'MR.REDRIVE @dead\xff COUNT 2',
    `MR.SCHEDULE @timers IN ${2 * DAY_MS} task second`,
    `MR.SCHEDULE @timers IN ${DAY_MS} task first`,
    'MR.SCHEDULE @timers IN 10 task delivered',
    100,

    'XADD @idempotent IDMP producer forgotten * n 0',
    'XCFGSET @idempotent IDMP-DURATION 1',
    'XADD @idempotent IDMP producer expired * n 1',
    2500,
    'XCFGSET @idempotent IDMP-DURATION 86400 IDMP-MAXSIZE 2',
    'XADD @idempotent IDMP producer evicted * n 2',
    'XADD @idempotent IDMP producer kept * n 3',
    'XADD @idempotent IDMP producer \xfe\x00 * n 4',
    'XADD @idempotent IDMPAUTO other * n 5',
    'XADD @default-window IDMP producer token * n 1',

    'SET @string old',
    'SET @string value',
    'SET @empty ',
    `SET @expiring value PXAT ${EXPIRY_MS}`,
    `SET @persisted value PXAT ${EXPIRY_MS}`,
    'PERSIST @persisted',
    'SET @expired value PX 10',
    'SET @deleted value',
    'DEL @deleted',
    'ZADD @scores 1.5 a -inf b inf c 3 removed 1e300 \xff\x00 -7 d',
    'ZREM @scores removed',
    'PEXPIREAT @scores 9223372036854775807',
    500,

    'SELECT 15',
    'XADD @original 1-1 \x00\xff\r\n \xc3\xa9\x80',
    'XGROUP CREATE @original \xfe\x01 0',
    'XREADGROUP GROUP \xfe\x01 \xc3\xa9 STREAMS @original >',
    `MR.SCHEDULE @original IN ${DAY_MS} task renamed`,
    'RENAME @original @\x00\xff\r\n',
    `SELECT ${flushedDatabase}`,
    'SET @flushed value',
    'FLUSHDB',
    'SET @after-flush \x00\x80\xff',
    'SELECT 0',
  ];
  return steps.map((step) => (typeof step === 'string' ? step.replaceAll('@', prefix) : step));
}

/** Returns commands whose replies show the state of the keys with `prefix` and do not depend on the current time. */
export function listProbes(prefix: string): Step[] {
  return [
    `XPENDING ${prefix}orders workers`,
    `XADD ${prefix}idempotent IDMP producer kept * n 3`,
    `MR.SCHEDULED ${prefix}timers`,
    `XREADGROUP GROUP g probe STREAMS ${prefix}jobs >`,
    `ZRANGE ${prefix}scores 0 -1 WITHSCORES`,
    `GET ${prefix}string`,
    `PEXPIRETIME ${prefix}expiring`,
  ];
}
