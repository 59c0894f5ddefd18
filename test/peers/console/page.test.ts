import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { Page } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { createTempDirectory } from '../../support/temp-directory.ts';
import {
  locateButton,
  locateEntryIds,
  locateStreamNames,
  pollTexts,
  pollValue,
  startWithConsole,
  useSharedBrowser,
} from './browser.ts';

const openPage = useSharedBrowser();

async function signIn(page: Page, user: string, password: string): Promise<void> {
  await page.getByLabel('User').fill(user);
  await page.getByLabel('Password').fill(password);
  await page.keyboard.press('Enter');
}

test('serves the console with a strict content security policy and the licences of its dependencies', async () => {
  const { url } = await startWithConsole();
  const policy = (await fetch(url)).headers.get('content-security-policy');
  expect(policy).toMatch(/default-src 'none'.*require-trusted-types-for 'script'/);
  expect(policy).not.toMatch(/unsafe|\*|https?:|data:/);
  expect(await (await fetch(`${url}console.js`)).text()).toMatch(/Jason Miller.*Leon Sorokin/s);
});

test('charts throughput, sync latency and disk usage, and shows banners for corruption and a full disk', async () => {
  const { client, url } = await startWithConsole();
  const page = await openPage(url);
  const locateMetric = (chart: string) => page.getByRole('region', { name: chart }).locator('dd');
  await pollTexts(locateMetric('Disk').nth(1)).toEqual(['0 B']);
  const pollWhileAdding = (chart: string) =>
    pollValue(() => client.call('XADD', 's', '*', 'a', 1).then(() => locateMetric(chart).first().textContent()));
  await pollWhileAdding('Throughput').toMatch(/^[1-9]/);
  await pollWhileAdding('Sync latency').toMatch(/^[\d.]+ [µm]?s$/);
  await pollTexts(locateMetric('Disk').nth(1)).not.toEqual(['0 B']);
  const canvas = page.locator('canvas').first();
  const captureCanvas = () => canvas.evaluate((element: HTMLCanvasElement) => element.toDataURL());
  const initialImage = await captureCanvas();

  const metrics = await (await fetch(`${url}metrics`)).text();
  const body = metrics.replace(/^(millrace_(?:refusing_entries|damaged_pages|damaged_entries)) 0$/gm, '$1 1');
  await page.route('**/metrics?*', (route) => route.fulfill({ body }));
  await pollTexts(page.locator('.banner strong')).toEqual(['New entries are being rejected.', 'The log is corrupt.']);
  await pollValue(captureCanvas).not.toBe(initialImage);

  const repaired = metrics.replace(/^(millrace_(?:rebuilt_pages_total|compression_ratio)) 0$/gm, '$1 3');
  await page.route('**/metrics?*', (route) => route.fulfill({ body: repaired }));
  await pollTexts(page.locator('.aside')).toEqual([expect.stringContaining('repaired 3 storage errors')]);
  await pollTexts(page.getByRole('region', { name: 'Disk' }).locator('header span')).toEqual([
    expect.stringContaining('3.0× compression'),
  ]);

  const archive = ['info{role="standby"} 1', 'failing 1', 'lag_seconds 7'].map((line) => `millrace_archive_${line}\n`);
  await page.route('**/metrics?*', (route) => route.fulfill({ body: `${metrics}\n${archive.join('')}` }));
  await pollTexts(page.locator('.banner strong')).toEqual(['The archive is unreachable.']);
  await pollTexts(locateMetric('Archive')).toEqual(['7 s']);
});

test('reports an unreachable daemon, and resumes following after its restart', async () => {
  const { daemon, client, url } = await startWithConsole();
  await client.call('XADD', 's', '1-0', 'a', 1);
  const page = await openPage(`${url}#/streams/s?follow=1`);
  await pollTexts(locateEntryIds(page)).toEqual(['1-0']);
  await daemon.kill();
  await page.getByRole('alert').getByText('The daemon is unreachable').waitFor();
  await daemon.restart();
  await (await daemon.connect()).call('XADD', 's', '2-0', 'a', 2);
  await pollTexts(locateEntryIds(page)).toEqual(['2-0', '1-0']);
  await pollTexts(page.getByRole('alert')).toEqual([]);
});

test('prompts for the password, keeps it across a reload, and clears it on sign-out', async () => {
  const { client, url } = await startWithConsole('--requirepass', 'sé:same');
  await client.call('AUTH', 'sé:same');
  await client.call('XADD', 's', '1-0', 'a', 1);
  const page = await openPage(`${url}#/streams/s?follow=1`);
  await signIn(page, '', 'wrong');
  await page.getByText('Invalid user or password').waitFor();
  await signIn(page, '', 'sé:same');
  await pollTexts(locateEntryIds(page)).toEqual(['1-0']);
  await page.reload();
  await pollTexts(locateEntryIds(page)).toEqual(['1-0']);
  await client.call('XADD', 's', '2-0', 'a', 2);
  await pollTexts(locateEntryIds(page)).toEqual(['2-0', '1-0']);
  await locateButton(page, 'Sign out').click();
  await page.getByLabel('Password').waitFor();
  expect(await page.evaluate('sessionStorage.length')).toBe(0);
});

test('hides only the charts from a user without permission for INFO', async () => {
  const users = ['default off', 'reader on >secret allkeys allcommands -info'];
  const file = join(createTempDirectory(), 'users.acl');
  writeFileSync(file, users.map((user) => `user ${user}\n`).join(''));
  const { client, url } = await startWithConsole('--aclfile', file);
  await client.call('AUTH', 'reader', 'secret');
  await client.call('XADD', 's', '1-0', 'a', 1);
  const page = await openPage(`${url}#/streams/s`);
  await signIn(page, 'reader', 'secret');
  await page.getByText('no permission for INFO').waitFor();
  await pollTexts(locateStreamNames(page)).toEqual(['s']);
  await pollTexts(locateEntryIds(page)).toEqual(['1-0']);
});

test('works under a proxy path prefix, in a mobile viewport, in dark mode', async () => {
  const { client, url } = await startWithConsole();
  await client.call('XADD', 'k'.repeat(300), '1-0', 'a', 'v'.repeat(300));
  const proxy = createServer((incoming, outgoing) => {
    const target = url + incoming.url?.slice('/prefix/'.length);
    const forwarded = request(target, (response) =>
      response.pipe(outgoing.writeHead(response.statusCode, response.headers)),
    );
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const { port } = proxy.address() as AddressInfo;
  const page = await openPage(`http://127.0.0.1:${port}/prefix/`, {
    viewport: { width: 360, height: 700 },
    colorScheme: 'dark',
  });
  await locateStreamNames(page).click();
  await pollTexts(locateEntryIds(page)).toEqual(['1-0']);
  const overflowCheck =
    "[...document.querySelectorAll('html, .detail')].some((box) => box.scrollWidth > box.clientWidth)";
  expect(await page.evaluate(overflowCheck)).toBe(false);
  expect(await page.evaluate('getComputedStyle(document.body).backgroundColor')).toBe('rgb(13, 18, 23)');
});
