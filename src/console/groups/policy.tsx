import { useState } from 'preact/hooks';
import type { Group } from '../api/groups.ts';
import { formatStreamPath } from '../api/names.ts';
import { type Policy, setPolicy } from '../api/rules.ts';
import { COUNT, DURATION, formatQuantity, parseQuantityField } from '../quantity.ts';
import { buildLink, createStreamRoute } from '../state/route.ts';
import { DialogButton } from '../ui/dialog.tsx';
import { PropertyList } from '../ui/property-list.tsx';
import { getFormText, TextField } from '../ui/text-field.tsx';

/** Returns the label, hint and formatted value of each option of `policy`, for the form and the read-only view. */
function listPolicyFields(policy: Policy): Array<[name: string, label: string, hint: string, text?: string]> {
  return [
    ['ackwait', 'Ack timeout', 'Redeliver after this time, such as 30 s.', formatQuantity(DURATION, policy.ackwait)],
    [
      'backoff',
      'Backoff',
      'Such as 1 s, 1 min. The last delay repeats.',
      policy.backoff?.map(DURATION.format).join(', '),
    ],
    ['maxdeliver', 'Max deliveries', 'Then the entry is dead-lettered.', formatQuantity(COUNT, policy.maxdeliver)],
    ['deadletter', 'Dead-letter stream', 'Required with max deliveries.', policy.deadletter],
    ['maxpending', 'Max pending', 'New deliveries pause at this limit.', formatQuantity(COUNT, policy.maxpending)],
    [
      'consumerttl',
      'Idle consumer TTL',
      'Then its entries are released.',
      formatQuantity(DURATION, policy.consumerttl),
    ],
  ];
}

/** Matches a comma that separates list items. A comma directly after a digit is a thousands separator instead. */
const LIST_COMMA = /(?<!\d),/;

function parsePolicy(form: FormData): Policy {
  const deadletter = getFormText(form, 'deadletter');
  // The API substitutes U+FFFD for invalid UTF-8, so saving this key would name a different stream.
  if (deadletter.includes('\ufffd')) throw new Error('This dead-letter key is not valid UTF-8. Use redis-cli.');
  const delays = getFormText(form, 'backoff').split(LIST_COMMA);
  return {
    ackwait: parseQuantityField(form, 'ackwait', DURATION),
    backoff: delays.filter((delay) => delay.trim() !== '').map(DURATION.parse),
    maxdeliver: parseQuantityField(form, 'maxdeliver', COUNT),
    deadletter: deadletter || undefined,
    maxpending: parseQuantityField(form, 'maxpending', COUNT),
    consumerttl: parseQuantityField(form, 'consumerttl', DURATION),
  };
}

function PolicyInputs({ policy }: { policy: Policy }) {
  // `useState` retains the initial `policy`, so that a refresh does not reset an open form.
  const [fields] = useState(listPolicyFields(policy));
  return (
    <>
      <p>An empty field sets no rule. Duration units are ms, s, min, h and d.</p>
      <div class="field-pair">
        {fields.map(([name, label, hint, text]) => (
          <TextField key={name} name={name} label={label} hint={hint} defaultValue={text} />
        ))}
      </div>
    </>
  );
}

function PolicyButton({ group: { path, policy } }: { group: Group }) {
  return (
    <DialogButton
      label={policy ? 'Edit policy' : 'Set policy'}
      title="Group policy"
      action="Save policy"
      onSubmit={(form) => setPolicy(path, parsePolicy(form)).then(() => 'Saved the policy')}
    >
      <PolicyInputs policy={policy ?? {}} />
    </DialogButton>
  );
}

const renderStreamLink = (key: string) => <a href={buildLink(createStreamRoute(formatStreamPath(key)))}>{key}</a>;

export function PolicyView({ group }: { group: Group }) {
  const rules = listPolicyFields(group.policy ?? {}).flatMap(([name, label, , text]) =>
    text ? [[label, name === 'deadletter' ? renderStreamLink(text) : text]] : [],
  );
  const emptyMessage = group.policy
    ? 'Only redriven or released entries are redelivered.'
    : 'None. An entry stays pending until it is acknowledged.';
  return (
    <section class="policy" aria-label="Policy">
      <div class="toolbar">
        <h4>Policy</h4>
        <p>{rules.length === 0 && emptyMessage}</p>
        <PolicyButton group={group} />
      </div>
      {rules.length > 0 && <PropertyList properties={Object.fromEntries(rules)} />}
    </section>
  );
}
