import { expect, test } from 'vitest';
import { getDaemonCommand } from '../../support/daemon.ts';
import { Program } from '../../support/program.ts';
import { findFreePort, Server } from '../../support/server.ts';

const REJECTING_HOOK = `import { registerHooks } from 'node:module';
registerHooks({
  resolve(name, context, next) {
    if (/^@(aws-sdk|smithy)/.test(name)) throw new Error('the S3 library was imported');
    return next(name, context);
  },
});`;

test('only --archive loads the S3 library', async () => {
  const [node, script] = getDaemonCommand();
  const command = [node, '--import', `data:text/javascript,${encodeURIComponent(REJECTING_HOOK)}`, script];
  const daemon = await Server.start(command, { args: ['--http-port', String(await findFreePort())] });
  const client = await daemon.connect();
  expect(await client.pipeline([['XADD', 's', 1, 'k', 'v'], ['SAVE']])).toEqual(['1-0', 'OK']);
  expect(await daemon.stop()).toMatchObject({ code: 0, stderr: '' });
  expect(await new Program([...command, 'check', daemon.dir]).exited).toMatchObject({ code: 0, stderr: '' });

  // As a control, check that the hook detects the import with `--archive`. The daemon never connects to the endpoint.
  const args = ['--archive', 's3://bucket/prefix', '--archive-endpoint', `http://127.0.0.1:${daemon.port}`];
  const env = { AWS_ACCESS_KEY_ID: 'none', AWS_SECRET_ACCESS_KEY: 'none', AWS_EC2_METADATA_DISABLED: 'true' };
  const { program } = await Server.launchProcess(command, { args, spawn: { env } });
  const { stdout, stderr } = await program.exited;
  expect(stdout + stderr).toContain('the S3 library was imported');
});
