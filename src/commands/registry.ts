import type { Family } from '../execution/command.ts';
import { CommandTable } from '../execution/command-table.ts';
import type { Session } from '../execution/session.ts';
import { SUMMARY_COMMANDS } from './broker/info.ts';
import { REDRIVE_COMMANDS } from './broker/redrive.ts';
import { RULE_COMMANDS } from './broker/rules.ts';
import { SCHEDULE_COMMANDS } from './broker/schedule.ts';
import { CLIENT_COMMANDS } from './connection/clients.ts';
import { CONNECTION_COMMANDS } from './connection/connection.ts';
import { CLAIM_COMMANDS } from './groups/claim.ts';
import { PENDING_COMMANDS } from './groups/pending.ts';
import { XGROUP_COMMANDS } from './groups/xgroup.ts';
import { XNACK_COMMANDS } from './groups/xnack.ts';
import { XREADGROUP_COMMANDS } from './groups/xreadgroup.ts';
import { EXPIRY_COMMANDS } from './keys/expiry.ts';
import { KEY_COMMANDS } from './keys/keys.ts';
import { PUBLISH_COMMANDS } from './pubsub/publish.ts';
import { SUBSCRIBE_COMMANDS } from './pubsub/subscribe.ts';
import { ACCESS_COMMANDS } from './server/acl.ts';
import { ARCHIVE_COMMANDS } from './server/archive.ts';
import { COMMAND_COMMANDS } from './server/command.ts';
import { CONFIG_COMMANDS } from './server/config.ts';
import { INFO_COMMANDS } from './server/info.ts';
import { MEMORY_COMMANDS } from './server/memory.ts';
import { PERSISTENCE_COMMANDS } from './server/persistence.ts';
import { SLOW_LOG_COMMANDS } from './server/slowlog.ts';
import { SORTED_SET_FAMILY } from './sorted-sets/family.ts';
import { BATCH_ADD_COMMANDS } from './streams/batch-add.ts';
import { DELETE_COMMANDS } from './streams/delete.ts';
import { IDEMPOTENCY_COMMANDS } from './streams/idempotency.ts';
import { RANGE_COMMANDS } from './streams/range.ts';
import { TRIM_COMMANDS } from './streams/trim.ts';
import { ADD_COMMANDS } from './streams/xadd.ts';
import { XINFO_COMMANDS } from './streams/xinfo.ts';
import { XREAD_COMMANDS } from './streams/xread.ts';
import { XSETID_COMMANDS } from './streams/xsetid.ts';
import { STRING_FAMILY } from './strings/family.ts';
import { TRANSACTION_COMMANDS } from './transactions/transaction.ts';

const FAMILIES: readonly Family<Session>[] = [
  {
    category: 'stream',
    commands: [
      ADD_COMMANDS,
      BATCH_ADD_COMMANDS,
      TRIM_COMMANDS,
      DELETE_COMMANDS,
      XSETID_COMMANDS,
      IDEMPOTENCY_COMMANDS,
      RANGE_COMMANDS,
      XREAD_COMMANDS,
      XREADGROUP_COMMANDS,
      XINFO_COMMANDS,
      XGROUP_COMMANDS,
      PENDING_COMMANDS,
      CLAIM_COMMANDS,
      XNACK_COMMANDS,
      RULE_COMMANDS,
      REDRIVE_COMMANDS,
      SCHEDULE_COMMANDS,
      SUMMARY_COMMANDS,
    ].flat(),
  },
  { category: 'keyspace', docsGroup: 'generic', commands: [...KEY_COMMANDS, ...EXPIRY_COMMANDS] },
  STRING_FAMILY,
  SORTED_SET_FAMILY,
  { category: 'transaction', docsGroup: 'transactions', commands: TRANSACTION_COMMANDS },
  { category: 'pubsub', commands: [...SUBSCRIBE_COMMANDS, ...PUBLISH_COMMANDS] },
  { category: 'connection', commands: [...CONNECTION_COMMANDS, ...CLIENT_COMMANDS] },
  {
    category: 'server',
    commands: [
      MEMORY_COMMANDS,
      ACCESS_COMMANDS,
      COMMAND_COMMANDS,
      SLOW_LOG_COMMANDS,
      PERSISTENCE_COMMANDS,
      ARCHIVE_COMMANDS,
      CONFIG_COMMANDS,
      INFO_COMMANDS,
    ].flat(),
  },
];

/** Each returned table has separate call statistics. */
export function createCommandTable(): CommandTable<Session> {
  return new CommandTable(FAMILIES);
}
