import { expect, test } from 'vitest';
import {
  locateButton,
  locateCells,
  locateEntryIds,
  pollTexts,
  pollValue,
  startWithConsole,
  submitDialog,
  useSharedBrowser,
} from './browser.ts';

const openPage = useSharedBrowser();

test('confirms a retention change that drops entries, reports the loss, and schedules and cancels an entry', async () => {
  const { client, http, url } = await startWithConsole();
  const fetchDescription = async () => (await http.get('/v1/streams/s')).body;
  await client.pipeline([
    ...[1, 2, 3, 4, 5].map((n) => ['XADD', 's', '*', 'n', n]),
    ['XGROUP', 'CREATE', 's', 'g', 0],
    ['MR.RETAIN', 's', 'MAXBYTES', 1_234_567],
  ]);
  const page = await openPage(`${url}#/streams/s/retention`);
  await locateButton(page, 'Edit retention').click();
  await page.getByLabel('Max entries').fill('2');
  await page.getByLabel('Max age').fill('1,5 d');
  await page.keyboard.press('Enter');
  await page.getByText('“1,5 d” is not a duration').waitFor();
  await page.getByLabel('Max age').fill('1.5 d');
  await page.keyboard.press('Enter');
  await pollTexts(page.locator('[role=alertdialog] li')).toEqual(['the oldest 3 entries, read or not']);
  await page.keyboard.press('Escape');
  await page.locator('[role=alertdialog]').waitFor({ state: 'detached' });
  expect(await fetchDescription()).toMatchObject({ length: 5 });
  await submitDialog(page);
  await locateButton(page, 'Save and remove').click();
  await page.getByText('Limits dropped 3 entries that a group had not acknowledged').waitFor();
  expect((await fetchDescription()).retention).toEqual({
    maxlen: 2,
    maxbytes: 1_234_567,
    maxage: 129_600_000,
    whenfull: 'drop',
  });

  await page.getByRole('link', { name: 'Scheduled' }).click();
  await locateButton(page, 'Schedule entry').click();
  await page.getByLabel('Name of field 1').fill('task');
  await page.getByLabel('Delay', { exact: true }).fill('2 d');
  await page.keyboard.press('Enter');
  await pollTexts(locateCells(page, 'Scheduled entries')).toContain('in 2 d');
  await page.getByRole('button', { name: 'Cancel entry' }).click();
  expect(await fetchDescription()).toMatchObject({ scheduled: 1 });
  await submitDialog(page);
  await page.getByText('Nothing is scheduled').waitFor();
});

test('sets a policy, reports a dead-letter error, and redrives one or all dead letters', async () => {
  const { client, http, url } = await startWithConsole();
  const fetchDescription = async () => (await http.get('/v1/streams/s/groups/g')).body;
  await client.pipeline([
    ...[1, 2, 3].map((n) => ['XADD', 's', `${n}-0`, 'n', n]),
    ['XGROUP', 'CREATE', 's', 'g', 0],
    ['XREADGROUP', 'GROUP', 'g', 'worker', 'STREAMS', 's', '>'],
    ['MR.RETAIN', 'tö', 'MAXLEN', 1, 'WHENFULL', 'REFUSE'],
  ]);
  const page = await openPage(`${url}#/streams/s/groups/g`);
  await locateButton(page, 'Set policy').click();
  const inputs = {
    'Ack timeout': '1ms',
    Backoff: '1,500 ms, 1 min',
    'Max deliveries': '1',
    'Dead-letter stream': 'tö',
  };
  for (const [label, text] of Object.entries(inputs)) await page.getByLabel(label).fill(text);
  await page.keyboard.press('Enter');
  await pollTexts(page.locator('.policy dd')).toEqual(['1 ms', '1.5 s, 1 min', '1', 'tö']);
  await pollValue(fetchDescription).toMatchObject({ deadLetterError: expect.any(String) });
  await page.reload();
  await page.getByText('Dead letters cannot be stored').waitFor();
  await client.call('MR.RETAIN', 'tö');
  await pollValue(fetchDescription).toMatchObject({ deadLettered: 3 });

  await page.locator('.policy a').click();
  await page.getByRole('button', { name: 'Redrive entry' }).first().click();
  await submitDialog(page);
  await pollTexts(locateEntryIds(page)).toHaveLength(2);
  await locateButton(page, 'Redrive all').click();
  await submitDialog(page);
  await page.getByText('Redrove 2 dead letters').waitFor();
  expect(await fetchDescription()).toMatchObject({ redriven: 3, pending: 3 });
});
