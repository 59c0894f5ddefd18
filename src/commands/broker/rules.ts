import { ClientError } from '../../base/errors.ts';
import { createStateDependentModel } from '../../execution/admission/cost-model.ts';
import { type Command, defineCommand, FIRST_KEY } from '../../execution/command.ts';
import type { CommandContext } from '../../execution/context.ts';
import { checkName, createStream, findStream, requireGroup } from '../../execution/lookup.ts';
import type { Request } from '../../execution/request.ts';
import { estimatePolicy } from '../groups/costs.ts';
import { estimateRetain } from '../streams/costs.ts';
import { POLICY_USAGE, parsePolicy, parseRetention, RETENTION_USAGE } from './rule-options.ts';

const FIRST_POLICY_OPTION = 3;

function handleRetain(request: Request, context: CommandContext): void {
  const retention = parseRetention(request.getTextsFrom(2));
  const name = request.getText(1);
  const stream = findStream(context, name) ?? (retention && createStream(context, name));
  if (stream) context.broker.setRetention(stream, retention);
  context.reply.writeStatus('OK');
}

function handlePolicy(request: Request, context: CommandContext): void {
  const policy = parsePolicy(request.getTextsFrom(FIRST_POLICY_OPTION));
  const group = requireGroup(context, request.getText(1), request.getText(2));
  const deadLetterKey = policy?.deadLetterKey ?? null;
  if (deadLetterKey === group.stream.name) throw new ClientError('ERR a stream cannot be its own dead-letter stream');
  if (deadLetterKey !== null) {
    checkName(context, 'key', deadLetterKey);
    findStream(context, deadLetterKey);
  }
  context.broker.setPolicy(group, policy);
  context.reply.writeStatus('OK');
}

function findDeadLetterKeyIndex(request: Request): number | undefined {
  for (let index = FIRST_POLICY_OPTION; index + 1 < request.count; index += 2) {
    if (request.getKeyword(index) === 'deadletter') return index + 1;
  }
  return undefined;
}

export const RULE_COMMANDS: Command[] = [
  defineCommand('mr.retain', -2, ['write', 'denyoom'], handleRetain, {
    keys: FIRST_KEY,
    help: [`<key> ${RETENTION_USAGE}`, 'Replace the retention rule of a stream, or clear it if no option is given.'],
    // MR.RETAIN on an existing stream is allowed on a full disk, because the new rule can free space.
    isShrinkOnly: (request, context) => findStream(context, request.getText(1)) !== undefined,
    costModel: createStateDependentModel(estimateRetain),
  }),
  defineCommand('mr.policy', -3, ['write'], handlePolicy, {
    keys: FIRST_KEY,
    findOtherKey: findDeadLetterKeyIndex,
    // The dead-letter stream exposes the source's entries, so read access to the source is required.
    keyAccess: (_request, index) => (index === 1 ? 'read and write' : 'write'),
    usageClass: 'spaceNeutral',
    help: [`<key> <group> ${POLICY_USAGE}`, "Replace a group's redelivery policy, or clear it if no option is given."],
    costModel: createStateDependentModel(estimatePolicy),
  }),
];
