/** A real S3 store on loopback, for the benchmark and for the tests: one SeaweedFS process with one bucket. */

import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { Subprocess } from '../../src/base/subprocess.ts';
import { LOOPBACK } from '../../src/client/loopback.ts';
import { findOnPath } from '../programs.ts';
import { isListening } from '../servers.ts';
import { waitForStep } from '../wait-for-step.ts';
import { Bucket, type Credentials } from './bucket.ts';
import { findFreePortRange, GRPC_OFFSET } from './ports.ts';

const START_TIMEOUT_MS = 60_000;
const OUTPUT_TAIL_CHARS = 2000;
/** The SeaweedFS servers, in port order. */
const ROLES = ['s3', 'master', 'volume', 'filer'];
const NOT_INSTALLED =
  'SeaweedFS is needed, and there is no weed on PATH. Install it, for example with ' +
  '`micromamba create -p DIR -c conda-forge seaweedfs=4.18`, and add DIR/bin to PATH.';

export class Seaweed {
  readonly endpoint: string;
  readonly bucket: Bucket;
  /** The environment for clients of this store, without the user's AWS credentials. */
  readonly env: NodeJS.ProcessEnv;
  /** Paths to delete on stop. */
  private readonly paths: readonly string[];
  private readonly subprocess: Subprocess;
  private warming: Promise<unknown> | undefined;

  /** Resolves once the bucket accepts empty objects. Data is stored in a new directory under `parentDir`. */
  static async start(parentDir: string, weed = findOnPath('weed')): Promise<Seaweed> {
    if (!weed) throw new Error(NOT_INSTALLED);
    const port = await findFreePortRange(ROLES.length);
    const store = new Seaweed(weed, mkdtempSync(join(parentDir, 'millrace-seaweed-')), port);
    try {
      await store.prepareBucket(port);
      return store;
    } catch (cause) {
      await store.stop();
      throw new Error(`SeaweedFS: ${(cause as Error).message}\nLast output:\n${store.subprocess.stderr}`, {
        cause,
      });
    }
  }

  private constructor(weed: string, dir: string, port: number) {
    const credentials = { accessKeyId: 'millrace', secretAccessKey: randomBytes(16).toString('hex') };
    // SeaweedFS creates its Unix sockets at these paths, which are not configurable.
    this.paths = [dir, ...ROLES.map((role, index) => `/tmp/seaweedfs-${role}-grpc-${port + index + GRPC_OFFSET}.sock`)];
    this.endpoint = `http://${LOOPBACK}:${port}`;
    this.bucket = new Bucket(this.endpoint, credentials);
    this.env = buildEnvironment(credentials);
    writeFileSync(join(dir, 'identities.json'), formatIdentities(credentials));
    // SeaweedFS reads configuration from the working and home directories, so both are set to `dir`.
    this.subprocess = new Subprocess(
      [weed, ...buildArguments(port)],
      {
        cwd: dir,
        env: { HOME: dir, AWS_EC2_METADATA_DISABLED: 'true' },
        stdio: ['ignore', 'ignore', 'pipe'],
      },
      OUTPUT_TAIL_CHARS,
    );
    process.on('exit', this.cleanUpProcess);
  }

  /** Resolves once the bucket accepts non-empty objects without SeaweedFS's startup delay. */
  async waitUntilWarm(): Promise<void> {
    await this.warming;
  }

  /** Returns the daemon flags for an archive under `prefix`. */
  getFlags(prefix: string, endpoint = this.endpoint): string[] {
    return ['--archive', this.bucket.getUrl(prefix), '--archive-endpoint', endpoint];
  }

  /** Kills the process and deletes its data. */
  async stop(): Promise<void> {
    this.bucket.close();
    await this.subprocess.stop('SIGKILL');
    this.cleanUpProcess();
    process.off('exit', this.cleanUpProcess);
  }

  private readonly cleanUpProcess = (): void => {
    void this.subprocess.stop('SIGKILL');
    for (const path of this.paths) rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  };

  private async prepareBucket(port: number): Promise<void> {
    const isUp = async () => {
      if (!this.subprocess.isRunning) throw new Error(`exited during startup with ${this.subprocess.exitStatus}`);
      return isListening(port);
    };
    await waitForStep('starting', isUp, START_TIMEOUT_MS);
    await this.bucket.create();
    // After the first object creates a volume, SeaweedFS 4.18 delays other writes until 15 s after startup.
    await this.bucket.put('first', 'makes a volume');
    this.warming = this.bucket.put('second', 'waits');
    this.warming.catch(() => {});
  }
}

function buildArguments(port: number): string[] {
  return [
    'server',
    `-ip=${LOOPBACK}`,
    `-ip.bind=${LOOPBACK}`,
    ...ROLES.map((role, index) => `-${role}.port=${port + index}`),
    '-dir=.',
    '-master.telemetry=false',
    '-master.peers=none',
    '-master.volumeSizeLimitMB=256',
    '-volume.max=0',
    '-filer.localSocket=filer.sock',
    '-s3',
    '-s3.config=identities.json',
    '-s3.localSocket=s3.sock',
    '-s3.port.iceberg=0',
  ];
}

function formatIdentities({ accessKeyId, secretAccessKey }: Credentials): string {
  const credentials = [{ accessKey: accessKeyId, secretKey: secretAccessKey }];
  return JSON.stringify({ identities: [{ name: accessKeyId, credentials, actions: ['Admin'] }] });
}

function buildEnvironment({ accessKeyId, secretAccessKey }: Credentials): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('AWS_'))),
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: secretAccessKey,
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
}
