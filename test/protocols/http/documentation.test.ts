import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { projectRoot } from '../../support/daemon.ts';
import { startHttp } from '../../support/http.ts';

const page = readFileSync(join(projectRoot, 'docs', 'http.md'), 'utf8');
const script = [...page.matchAll(/```sh\n(.*?)```/gs)].map(([, block]) => block).join('');

/** Matches a command, its optional filter and variable assignment, and the comments that follow it. */
const EXAMPLE = /^(?:(\w+)=\$\()?(curl .*?)(?:( \| .*)\))?\n((?:#.*\n)*)/gm;

/** Converts the expected response in `comments` to a regular expression, in which … matches any text. */
function toPattern(comments: string): RegExp {
  const response = comments.replace(/^# /gm, '').trim();
  return new RegExp(`^${response.replace(/[^\w…]/g, '\\$&').replaceAll('…', '.*')}$`, 's');
}

test('the examples in docs/http.md return the documented responses, and cover every route', async () => {
  const { http } = await startHttp();
  let variables = script
    .match(/^\w+=(?!\$\().*\n/gm)
    .join('')
    .replace('7379', String(http.port));
  const routes = Object.entries((await http.get('/openapi.json')).body.paths).flatMap(([path, methods]) =>
    Object.keys(methods)
      .filter((method) => method !== 'head')
      .map((method) => new RegExp(`^${method} ${http.url}${path.replace(/{\w+}/g, '[^/]+')}(\\?|$)`, 'i')),
  );
  const requests: string[] = [];
  for (const [, variable, command, filter = '', comments] of script.matchAll(EXAMPLE)) {
    const report = ` --silent --noproxy '*' --write-out '%{stderr}%{http_code} %{method} %{url_effective}'`;
    const [output, outcome] = await new Promise<string[]>((resolve) => {
      execFile('bash', ['-c', variables + command + report + filter], (_error, ...texts) => resolve(texts));
    });
    expect(outcome, command).toMatch(/^20[01] /);
    if (comments) expect(output.replace(/\n+/g, '\n').trim(), command).toMatch(toPattern(comments));
    if (variable) variables += `${variable}=${output}`;
    requests.push(outcome.slice(4));
  }
  expect(routes.length).toBeGreaterThan(15);
  expect(routes.filter((route) => !requests.some((request) => route.test(request)))).toEqual([]);
});
