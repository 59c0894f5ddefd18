import { describe, expect, test } from 'vitest';
import {
  locateButton,
  locateCells,
  locateEntryIds,
  locateStreamNames,
  pollTexts,
  pollValue,
  startWithConsole,
  submitDialog,
  useSharedBrowser,
} from './browser.ts';

const openPage = useSharedBrowser();
const createAddCommands = (key: string, from: number, to: number) =>
  Array.from({ length: to - from + 1 }, (_, index) => ['XADD', key, `${from + index}-0`, 'n', from + index]);

describe('streams', () => {
  test('shows instructions for an empty database, and adds the first entry with its fields in order', async () => {
    const { client, url } = await startWithConsole();
    const page = await openPage(`${url}#/?db=3`);
    await page.getByText(`curl '${url}v1/streams/orders/entries?db=3'`).waitFor();
    await locateButton(page, 'Add the first entry').click();
    await page.getByLabel('Key').fill('tea/ü?');
    for (const [index, name] of ['__proto__', '7', '7'].entries()) {
      if (index > 0) await locateButton(page, 'Add field').click();
      await page.getByLabel(`Name of field ${index + 1}`).fill(name);
      await page.getByLabel(`Value of field ${index + 1}`).fill(`v${index}`);
    }
    await page.getByLabel('ID', { exact: true }).fill('0-0');
    await submitDialog(page);
    await page.getByRole('dialog').getByText('must be greater than 0-0').waitFor();
    await page.getByLabel('ID', { exact: true }).fill('5-1');
    await submitDialog(page);

    await pollTexts(page.locator('.fields bdi')).toEqual(['__proto__', 'v0', '7', 'v1', '7', 'v2']);
    await pollTexts(locateStreamNames(page)).toEqual(['tea/ü?']);
    await client.call('SELECT', 3);
    expect(await client.call('XLEN', 'tea/ü?')).toBe(1);
    await page.getByLabel('Database').selectOption('0');
    await page.getByText('No streams yet').waitFor();
  });

  test('paginates and searches 100,000 streams', async () => {
    const { client, url } = await startWithConsole();
    for (let first = 0; first < 100_000; first += 10_000) {
      await client.pipeline(Array.from({ length: 10_000 }, (_, n) => ['XADD', `device:${first + n}`, '*', 'a', 1]));
    }
    await client.call('XADD', 'odd[1]?', '*', 'a', 1);
    const page = await openPage(url);
    await pollValue(() => locateStreamNames(page).count()).toBe(50);
    await locateButton(page, 'Next').click();
    await pollTexts(locateStreamNames(page).first()).toEqual(['device:50']);
    await locateButton(page, 'Previous').click();
    await pollTexts(locateStreamNames(page).first()).toEqual(['device:0']);

    const searches = {
      ':99999': ['device:99999'],
      '[1]?': ['odd[1]?'],
      '*:[78]7777': ['device:77777', 'device:87777'],
    };
    for (const [search, expectedNames] of Object.entries(searches)) {
      await page.getByLabel('Search streams').fill(search);
      await pollTexts(locateStreamNames(page)).toEqual(expectedNames);
    }
    await page.reload();
    await pollTexts(locateStreamNames(page)).toHaveLength(2);
    await page.getByLabel('Search streams').fill('absent');
    await page.getByText('No stream matches').waitFor();
  });

  test('requires confirmation to delete an entry, trim, destroy a group or delete a stream', async () => {
    const { client, url } = await startWithConsole();
    await client.pipeline([...createAddCommands('s', 1, 5), ['XGROUP', 'CREATE', 's', 'g', 0]]);
    const page = await openPage(`${url}#/streams/s`);
    const expectConfirmation = async (
      label: string,
      probeCommand: string[],
      before: unknown,
      after: unknown,
      fillForm = async () => {},
    ) => {
      await locateButton(page, label).click();
      await page.getByRole('alertdialog').waitFor();
      expect(await page.locator('dialog [type=submit]:focus').count()).toBe(0);
      await page.keyboard.press('Escape');
      await page.locator('dialog').waitFor({ state: 'detached' });
      expect(await client.call(...probeCommand)).toEqual(before);
      await locateButton(page, label).click();
      await fillForm();
      await submitDialog(page);
      await pollValue(() => client.call(...probeCommand)).toEqual(after);
    };
    await expectConfirmation('Delete entry 5-0', ['XLEN', 's'], 5, 4);
    await expectConfirmation('Trim', ['XLEN', 's'], 4, 2, () => page.getByLabel('Entries to keep').fill('2'));
    await pollTexts(locateEntryIds(page)).toEqual(['4-0', '3-0']);
    await page.goto(`${url}#/streams/s/groups/g`);
    await expectConfirmation('Destroy', ['XINFO', 'GROUPS', 's'], [expect.anything()], []);
    await expectConfirmation('Delete', ['EXISTS', 's'], 1, 0);
    await page.getByText('No streams yet').waitFor();
  });
});

describe('entries', () => {
  test('paginates in both directions, and follows live with a bounded row count', async () => {
    const { client, url } = await startWithConsole();
    await client.pipeline(createAddCommands('s', 1, 60));
    const page = await openPage(`${url}#/streams/s`);
    const first = locateEntryIds(page).first();
    await pollTexts(first).toEqual(['60-0']);
    await locateButton(page, 'Next').click();
    await pollTexts(first).toEqual(['10-0']);
    await page.getByLabel('Order').selectOption('oldest');
    await pollTexts(first).toEqual(['1-0']);
    await page.getByLabel('Start at ID').fill('59');
    await page.keyboard.press('Enter');
    await pollTexts(locateEntryIds(page)).toEqual(['59-0', '60-0']);

    await locateButton(page, 'Follow live').click();
    await pollTexts(locateEntryIds(page)).toHaveLength(60);
    for (const [from, to] of [
      [61, 130],
      [131, 5000],
    ]) {
      await client.pipeline(createAddCommands('s', from, to));
      await pollTexts(locateEntryIds(page)).toEqual(Array.from({ length: 100 }, (_, index) => `${to - index}-0`));
    }
  });

  test('truncates large values until expanded, and shows invalid UTF-8 as base64', async () => {
    const { client, url } = await startWithConsole();
    const bytes = Buffer.from([0xff, 0x2f, 0x00]);
    await client.call('XADD', bytes, '1-0', 'large', 'x'.repeat(3_000_000), 'raw', bytes);
    const page = await openPage(url);
    await page.getByRole('link', { name: '%FF%2F%00' }).click();
    const values = page.locator('.fields dd bdi');
    await pollTexts(values).toEqual(['x'.repeat(160), bytes.toString('base64')]);
    await page.getByRole('button', { name: '2,999,840 more characters' }).click();
    await pollValue(async () => (await values.first().textContent())?.length).toBe(200_160);
  });

  test('the live view omits an oversized entry, and reloads when its stream is recreated', async () => {
    const { client, url } = await startWithConsole();
    await client.call('XADD', 's', '7-0', 'zeros', Buffer.alloc(20 * 2 ** 20));
    const page = await openPage(`${url}#/streams/s`);
    await page.getByText('1 field, 20 MiB: too large to show').waitFor();
    await locateButton(page, 'Follow live').click();
    await client.call('XADD', 's', '8-0', 'a', '1');
    await pollTexts(locateEntryIds(page)).toEqual(['8-0', '7-0']);
    await client.pipeline([['MULTI'], ['DEL', 's'], ['XADD', 's', '1-0', 'a', '1'], ['EXEC']]);
    await pollTexts(locateEntryIds(page)).toEqual(['1-0']);
  });

  test('renders markup in keys, fields, groups and consumers as text', async () => {
    const { client, url } = await startWithConsole();
    const markup = '"><img class=injected src=x onerror=alert(1)><script class=injected>alert(2)</script>';
    await client.pipeline([
      ['XADD', markup, '1-0', markup, markup, '__proto__', 'kept'],
      ['XGROUP', 'CREATE', markup, markup, 0],
      ['XREADGROUP', 'GROUP', markup, markup, 'STREAMS', markup, '>'],
    ]);
    const page = await openPage(url);
    await page.getByRole('link', { name: markup }).click();
    await pollTexts(page.locator('.fields bdi')).toEqual([markup, markup, '__proto__', 'kept']);
    expect(await page.locator('.injected').count()).toBe(0);
    await page.getByRole('link', { name: 'Groups' }).click();
    await page.getByRole('table').getByRole('link', { name: markup }).click();
    await pollTexts(locateCells(page, 'Consumers')).toContain(markup);
    await pollTexts(locateCells(page, 'Pending entries')).toContain(markup);
    await locateButton(page, 'Destroy').click();
    await pollTexts(page.locator('dialog bdi')).toEqual([markup]);
    expect(await page.locator('.injected').count()).toBe(0);
  });
});

describe('groups', () => {
  test('creates a group, shows its lag, consumers and pending entries, and acknowledges and claims', async () => {
    const { client, url } = await startWithConsole();
    await client.pipeline(createAddCommands('s', 1, 10));
    const page = await openPage(`${url}#/streams/s/groups`);
    await locateButton(page, 'New group').click();
    await page.getByLabel('Name').fill('billing');
    await page.getByLabel('Read after').fill('0');
    await submitDialog(page);
    await page.getByText('No consumers yet').waitFor();
    await client.call('XREADGROUP', 'GROUP', 'billing', 'first', 'COUNT', 3, 'STREAMS', 's', '>');
    await page.goBack();
    await page.reload();
    await pollTexts(locateCells(page, 'Groups')).toEqual(['billing', '7', '3', '1', '3-0']);
    await page.getByRole('link', { name: 'billing' }).click();

    await page.getByLabel('Select 1-0').check();
    await locateButton(page, 'Acknowledge').click();
    await page.getByText('Acknowledged 1 entry').waitFor();
    await page.getByLabel('Select 3-0').check();
    await locateButton(page, 'Claim').click();
    await page.getByRole('dialog').getByLabel('Consumer').fill('second');
    await submitDialog(page);
    await pollTexts(locateCells(page, 'Consumers')).toContain('second');
    const owners = [
      ['first', '1'],
      ['second', '1'],
    ];
    expect(await client.call('XPENDING', 's', 'billing')).toEqual([2, '2-0', '3-0', owners]);
    await page.getByRole('link', { name: '2-0' }).click();
    await pollTexts(locateEntryIds(page)).toEqual(['2-0', '1-0']);

    // A browser would normalize the group name `..` in a URL, and request a different path.
    await page.goto(`${url}#/streams/s/groups/..`);
    await page.getByRole('alert').getByText('Use redis-cli').waitFor();
  });
});
