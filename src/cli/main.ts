#!/usr/bin/env node
import './thread-pool.ts';
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { getErrorMessage, isSystemError, OperatorError } from '../base/errors.ts';
import { loadConfiguration } from '../config/configuration.ts';
import { consumePipedDirectives, growHeapForSettings } from './heap.ts';
import { formatSettingsHelp } from './help.ts';

import { disableInspectorSignal } from './inspector.ts';

import { runDaemon } from './serve.ts';
import { SUBCOMMANDS } from './subcommands.ts';

const PASSWORD_FLAG = /^--[\w-]*(?:pass|auth|user)(?![\w-])/i;

disableInspectorSignal();

const { version, description } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));

// Flags such as `--bind 127.0.0.1 -::1` follow redis-server's rules, so commander passes them through unparsed.
const program: Command = new Command('millrace')
  .description(description)
  .version(version)
  .usage('[file] [--setting value...]')
  .argument('[file...]', 'settings in the syntax of redis.conf; - for standard input')
  .allowUnknownOption()
  .passThroughOptions()
  .addHelpText('after', () => formatSettingsHelp(program.createHelp()))
  .action(async (args: string[]) => {
    if (args.includes('--help')) program.help();
    // Overwrites the command line that ps shows if it contains a password.
    if (args.some((arg) => PASSWORD_FLAG.test(arg))) process.title = program.name();
    const configuration = loadConfiguration(args, process.env, consumePipedDirectives());
    growHeapForSettings(configuration);
    await runDaemon(configuration, version);
    process.exit(0);
  });

for (const command of SUBCOMMANDS) program.addCommand(command);

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof OperatorError) && !isSystemError(error)) throw error;
  process.stderr.write(`millrace: ${getErrorMessage(error)}\n`);
  process.exit(1);
}
