// ACL rules may name any command of Redis or Valkey. Other names are rejected, because a misspelled `-flushall` would
// leave the command allowed.
import { CATEGORIES } from './categories.ts';

const COMMANDS = new Set(
  `append arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext
  arop arring arscan arseek arset asking bitcount bitfield bitfield_ro bitop bitpos blmove blmpop blpop brpop
  brpoplpush bzmpop bzpopmax bzpopmin cluster copy debug decr decrby delex digest dump eval eval_ro evalsha evalsha_ro
  failover fcall fcall_ro function geoadd geodist geohash geopos georadius georadius_ro georadiusbymember
  georadiusbymember_ro geosearch geosearchstore getbit getex getrange getset hdel hexists hexpire hexpireat
  hexpiretime hget hgetall hgetdel hgetex hincrby hincrbyfloat hkeys hlen hmget hmset hotkeys hpersist hpexpire
  hpexpireat hpexpiretime hpttl hrandfield hscan hset hsetex hsetnx hstrlen httl hvals incrbyfloat increx latency lcs
  lindex linsert llen lmove lmpop lolwut lpop lpos lpush lpushx lrange lrem lset ltrim migrate module monitor move
  mset msetex msetnx object pfadd pfcount pfdebug pfmerge pfselftest psetex psync randomkey readonly readwrite
  replconf replicaof restore restore-asking role rpop rpoplpush rpush rpushx sadd scard script sdiff sdiffstore setbit
  setex setnx setrange sinter sintercard sinterstore sismember slaveof smembers smismember smove sort sort_ro spop
  srandmember srem sscan strlen substr sunion sunionstore swapdb sync touch trimslots vadd vcard vdim vemb vgetattr
  vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim wait xidmprecord zdiff zdiffstore zincrby zinter
  zintercard zinterstore zlexcount zmpop zmscore zpopmax zrandmember zrangebylex zrangebyscore zrangestore zrank
  zremrangebylex zremrangebyrank zremrangebyscore zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore
  zunion zunionstore

  acl|cat acl|deluser acl|dryrun acl|genpass acl|getuser acl|list acl|load acl|log acl|save acl|setuser acl|users
  client|caching client|getredir client|no-evict client|no-touch client|pause client|reply client|tracking
  client|trackinginfo client|unpause command|getkeysandflags config|rewrite memory|doctor memory|malloc-stats
  memory|purge memory|stats

  clusterscan commandlog delifeq client|capa client|import-source`.split(/\s+/),
);

/** The modules that are bundled with Redis 8 define these categories and commands. */
const MODULE_CATEGORIES = ['json', 'search', 'timeseries', 'bloom', 'cuckoo', 'cms', 'topk', 'tdigest'];
const MODULE_COMMAND = /^(?:json|_?ft|ts|bf|cf|cms|topk|tdigest)\./;

/** Returns whether `name` (or `parent|name`) exists in Redis or Valkey but not in millrace. */
export function isRedisOnlyCommand(name: string): boolean {
  return COMMANDS.has(name) || MODULE_COMMAND.test(name);
}

export function isCategory(name: string): boolean {
  return CATEGORIES.includes(name) || MODULE_CATEGORIES.includes(name);
}
