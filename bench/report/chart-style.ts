/** The chart has an opaque background, so it is readable when the page theme differs from the system theme. */

/** Blue and orange are distinguishable with colour blindness. */
const LIGHT = {
  paper: '#ffffff',
  band: '#f6f8fa',
  grid: '#d1d9e0',
  ink: '#1f2328',
  faint: '#59636e',
  win: '#54aeff',
  loss: '#fb8f44',
  lossInk: '#bc4c00',
};
const DARK = {
  paper: '#0d1117',
  band: '#151b23',
  grid: '#3d444d',
  ink: '#f0f6fc',
  faint: '#9198a1',
  win: '#1f6feb',
  loss: '#bd561d',
  lossInk: '#f0883e',
};

function renderColorRules({ paper, band, grid, ink, faint, win, loss, lossInk }: typeof LIGHT): string {
  return `text { fill: ${ink} } .faint { fill: ${faint} } .lost { fill: ${lossInk} }
.paper { fill: ${paper}; stroke: ${grid} } .band { fill: ${band} } .grid { stroke: ${grid} } .mark { stroke: ${ink} }
.target { fill: ${paper}; stroke: ${ink} } .win { fill: ${win} } .loss { fill: ${loss} }`;
}

export const STYLE = `
text { font-family: -apple-system, "Segoe UI", "Noto Sans", Helvetica, Arial, sans-serif; font-size: 13px }
.title { font-size: 18px } .small { font-size: 12px } .title, .strong { font-weight: 600 }
.end { text-anchor: end } .middle { text-anchor: middle } .mark, .target { stroke-width: 1.3 }
${renderColorRules(LIGHT)}
@media (prefers-color-scheme: dark) { ${renderColorRules(DARK)} }
`;
