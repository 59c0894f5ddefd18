/** Renders SVG markup. Every label and attribute value is escaped. */
type Attributes = Readonly<Record<string, string | number>>;

function escapeXml(value: string | number): string {
  if (typeof value === 'number') return String(Math.round(value * 10) / 10);
  return value.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Renders the SVG element `name`. `children` are markup, and are not escaped. */
export function renderElement(name: string, attributes: Attributes, ...children: string[]): string {
  const written = Object.entries(attributes).map(([key, value]) => ` ${key}="${escapeXml(value)}"`);
  const opening = `<${name}${written.join('')}`;
  return children.length > 0 ? `${opening}>${children.join('\n')}</${name}>` : `${opening}/>`;
}

export function renderTextElement(name: 'text' | 'title', attributes: Attributes, text: string): string {
  return renderElement(name, attributes, escapeXml(text));
}
