import type { ComponentChildren } from 'preact';
import { formatCount } from '../format.ts';

export function PropertyList({ properties }: { properties: Record<string, ComponentChildren> }) {
  return (
    <dl class="properties">
      {Object.entries(properties).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{typeof value === 'number' ? formatCount(value) : value}</dd>
        </div>
      ))}
    </dl>
  );
}
