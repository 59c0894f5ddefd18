// The composition root, shared by the daemon, the simulator and tests. Storage, replication, the broker, command
// execution and the transport are constructed and subscribed to each other here, and nowhere else. The disk, clock,
// logger and object store are injected, and no socket is opened: `start-server.ts` adds the listeners.
import { RECORD_NAME } from '../archive/directory-record.ts';
import type { ObjectStore } from '../archive/object-store.ts';
import { Broker } from '../broker/broker.ts';
import { DefaultRules } from '../broker/default-rules.ts';
import { createCommandTable } from '../commands/registry.ts';
import type { Disk } from '../disk/disk.ts';
import { Users } from '../execution/access/users.ts';
import { AdmissionQueue } from '../execution/admission/admission-queue.ts';
import { BlockedReads } from '../execution/blocked-reads.ts';
import { CommandTimer } from '../execution/command-timer.ts';
import { DeferredPushes } from '../execution/deferred-pushes.ts';
import { Subscribers } from '../execution/pubsub/subscribers.ts';
import type { Services } from '../execution/session.ts';
import { Sessions } from '../execution/sessions.ts';
import { SlowLog } from '../execution/slow-log.ts';
import { Statistics } from '../execution/statistics.ts';
import { Watches } from '../execution/watches.ts';
import type { ArchiveReplication } from '../replication/archive-replication.ts';
import { type ArchiveSettings, openArchivedStorage, openDetachedStorage } from '../replication/open-archive.ts';
import { openStorage, type Storage, type StorageOptions } from '../storage/storage.ts';
import { TransportContext } from '../transport/transport-context.ts';

export interface ServerOptions extends StorageOptions, Pick<Services, 'version' | 'settings' | 'shutDown'> {
  readonly disk: Disk;
  readonly archive?: ArchiveSettings & { readonly objectStore: ObjectStore };
  /** The ACL users. Defaults to a single `default` user without a password. */
  readonly users?: Users;
  /** The command table. Defaults to the built-in commands under their original names. */
  readonly table?: Services['table'];
  /** The retention and delivery rules for new streams and groups. Defaults to no rules. */
  readonly defaults?: DefaultRules;
}

export interface Server {
  readonly storage: Storage;
  readonly services: Services;
  readonly transport: TransportContext;
  /** Stops background work and syncs the log. Close `transport.clients` first to flush pending replies. */
  close(): Promise<void>;
}

/** Recovers the database in `options.disk`, and resolves when commands can run. */
export async function createServer(options: ServerOptions): Promise<Server> {
  const { storage, archive } = await openDatabase(options);
  const { clock, logger, version, settings, shutDown, table = createCommandTable() } = options;
  const { store, log, capacity, limits } = storage;
  // `databaseCount` includes the internal databases, because listeners receive their effects too.
  const databaseCount = store.keyspace.databases.length;
  const blockedReads = new BlockedReads(clock, databaseCount);
  const watches = new Watches(databaseCount);
  const admissionQueue = new AdmissionQueue(clock);
  const { defaults = new DefaultRules() } = options;
  const wakeReaders = blockedReads.signalGroup.bind(blockedReads);
  const broker = new Broker({ store, log, capacity, clock, logger, defaults, wakeReaders });
  let isClosing = false;

  // One listener forwards to all components, which keeps the store's listener call on the write path monomorphic.
  store.subscribe({
    onEffect(effect) {
      blockedReads.onEffect(effect);
      watches.onEffect(effect, store.keyspace);
      broker.onEffect(effect);
    },
    serveBlockedClients() {
      broker.runPostCommandHooks();
      blockedReads.serveBlockedClients();
      broker.runPostCommandHooks();
    },
    onRoleChange() {
      if (!isClosing) broker.restart();
      blockedReads.signalAllQueues();
      blockedReads.serveBlockedClients();
    },
  });
  storage.reclaimer.subscribe(() => admissionQueue.resumeSessions());
  broker.restart();

  const services: Services = {
    storage,
    broker,
    archive,
    table,
    users: options.users ?? new Users(table),
    sessions: new Sessions(),
    subscribers: new Subscribers(clock),
    deferredPushes: new DeferredPushes(),
    timer: new CommandTimer(clock, limits),
    slowLog: new SlowLog(limits),
    blockedReads,
    watches,
    admissionQueue,
    statistics: new Statistics(clock.nowMs()),
    limits,
    clock,
    version,
    settings,
    shutDown,
  };
  return {
    storage,
    services,
    transport: new TransportContext(services, logger),
    close() {
      isClosing = true;
      broker.stop();
      return (archive ?? storage).close();
    },
  };
}

async function openDatabase(options: ServerOptions): Promise<{ storage: Storage; archive?: ArchiveReplication }> {
  const { disk, archive } = options;
  if (archive) return openArchivedStorage(disk, archive.objectStore, archive, options);
  const hadArchive = (await disk.list()).includes(RECORD_NAME);
  return { storage: await (hadArchive ? openDetachedStorage : openStorage)(disk, options) };
}
