import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { startHttp } from '../../support/http.ts';

const TIMEOUT_MS = 10_000;

function findChromium(): string {
  const directories = (process.env.PATH ?? '').split(delimiter);
  const executable = directories.map((directory) => join(directory, 'chromium')).find(existsSync);
  if (!executable) throw new Error("This test needs chromium on PATH. Install Debian's, or let .ci/run do it.");
  return executable;
}

export async function startWithConsole(...args: string[]) {
  const { daemon, resp, http } = await startHttp(...args);
  return { daemon, client: resp, http, url: `${http.url}/` };
}

/**
 * Launches one Chromium for the test file, and returns a function that opens a page. The test fails if that page
 * throws, violates its content security policy, opens a native dialog, or requests anything outside its `url`.
 */
export function useSharedBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    const args = ['--disable-background-networking', '--disable-component-update'];
    browser = await chromium.launch({ executablePath: findChromium(), args });
  });
  afterAll(() => browser?.close());

  return async (url: string, options?: BrowserContextOptions): Promise<Page> => {
    const page = await browser.newPage(options);
    const errors: string[] = [];
    page.setDefaultTimeout(TIMEOUT_MS);
    page.on('pageerror', (error) => errors.push(error.message));
    page.on('dialog', (dialog) => errors.push(`a dialog: ${dialog.message()}`));
    page.on('request', (request) => request.url().startsWith(url.split('#')[0]) || errors.push(request.url()));
    await page.exposeFunction('reportViolation', (directive: string) => errors.push(`a violation of ${directive}`));
    await page.addInitScript(
      `addEventListener('securitypolicyviolation', (e) => reportViolation(e.violatedDirective))`,
    );
    onTestFinished(async () => {
      await page.close();
      expect(errors).toEqual([]);
    });
    await page.goto(url);
    return page;
  };
}

export const pollValue = <T>(readValue: () => Promise<T>) =>
  expect.poll(readValue, { timeout: TIMEOUT_MS, interval: 30 });
export const pollTexts = (locator: Locator) => pollValue(() => locator.allTextContents());

export const locateButton = (parent: Page | Locator, name: string) => parent.getByRole('button', { name, exact: true });
export const locateStreamNames = (page: Page) => page.locator('.stream-link bdi');
export const locateEntryIds = (page: Page) => page.locator('table[aria-label=Entries] tbody th');
export const locateCells = (page: Page, table: string) => page.locator(`table[aria-label="${table}"] tbody tr > *`);
export const submitDialog = (page: Page) => page.locator('dialog [type=submit]').click();
