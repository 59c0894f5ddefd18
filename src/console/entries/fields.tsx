import { useState } from 'preact/hooks';
import type { Field } from '../api/entries.ts';
import { formatCountWithNoun } from '../format.ts';
import { EXPANSION_CHARACTERS, EXPANSION_FIELDS, PREVIEW_CHARACTERS, PREVIEW_FIELDS } from '../limits.ts';

function LongText({ text }: { text: string }) {
  const [visibleCount, setVisibleCount] = useState(PREVIEW_CHARACTERS);
  const isExpanded = visibleCount > PREVIEW_CHARACTERS;
  return (
    <>
      <bdi class={isExpanded ? 'expanded' : undefined}>{text.slice(0, visibleCount)}</bdi>
      {text.length > visibleCount && (
        <button type="button" class="inline" onClick={() => setVisibleCount(visibleCount + EXPANSION_CHARACTERS)}>
          … {formatCountWithNoun(text.length - visibleCount, 'more character')}
        </button>
      )}
      {isExpanded && (
        <button type="button" class="inline" onClick={() => setVisibleCount(PREVIEW_CHARACTERS)}>
          Show less
        </button>
      )}
    </>
  );
}

export function Fields({ fields }: { fields: readonly Field[] }) {
  const [visibleCount, setVisibleCount] = useState(PREVIEW_FIELDS);
  return (
    <>
      <dl class="fields">
        {fields.slice(0, visibleCount).map(({ name, value, isBinary }, index) => (
          <div key={index}>
            <dt>
              <LongText text={name} />
            </dt>
            <dd>
              {isBinary && <span class="tag">base64</span>}
              <LongText text={value} />
            </dd>
          </div>
        ))}
      </dl>
      {fields.length > visibleCount && (
        <button type="button" class="inline" onClick={() => setVisibleCount(visibleCount + EXPANSION_FIELDS)}>
          … {formatCountWithNoun(fields.length - visibleCount, 'more field')}
        </button>
      )}
    </>
  );
}
