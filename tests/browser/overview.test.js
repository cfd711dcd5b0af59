import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eventually, region, shows, visit } from './support/browser.js';
import { Daemon } from './support/daemon.js';
import { ROUND, RULES } from './support/plant.js';

test('the overview has rates, latency, the flow and a slow consumer', async (t) => {
  const daemon = await Daemon.start(t, RULES);
  const reader = await daemon.connect({ name: 'pager', lane: 'high' });
  await reader.command('SUB', { from: 'hot' });
  (await daemon.connect({ name: 'plant' })).repeat(...ROUND);
  await visit(daemon.url, {}, async (page) => {
    await shows(region(page, 'Events in').locator('.figure'), /^[1-9]/);
    await shows(region(page, 'Lanes').getByRole('row', { name: /^high/ }), /\d (µs|ms|s)/);
    await shows(region(page, 'Slow consumers'), 'Every consumer is keeping up');

    const flow = region(page, 'Flow');
    await eventually(async () => {
      const places = [];
      for (const name of ['plant', 'All events', 'hot', 'still-hot', 'pager']) {
        places.push(
          (await flow.locator('.box', { has: page.getByText(name, { exact: true }) }).boundingBox())?.x ?? NaN,
        );
      }
      assert.deepEqual(
        places,
        [...new Set(places)].sort((a, b) => a - b),
      );
      assert.equal(await flow.locator('.arrow').count(), 5);
    });

    const sloth = await daemon.connect({ name: 'sloth' });
    await sloth.command('SUB', { id: 'tiny', queue: 1 });
    await sloth.command('PAUSE', { id: 'tiny' });
    await shows(region(page, 'Slow consumers').getByRole('row', { name: /sloth/ }), 'losing');
    await shows(region(page, 'Lost').locator('.figure'), /^[1-9]/);

    await flow.getByRole('link', { name: /^job-done/ }).click();
    await shows(region(page, 'The chosen rule'), 'job-done');
  });
});

test('a link is a box on each side, and a trouble while it is down', async (t) => {
  const plant = await Daemon.start(t);
  const { site } = JSON.parse(await (await plant.connect({})).command('STATUS'));
  const office = await Daemon.start(
    t,
    `[[link]]\nname = "wan"\nurl = "${plant.address}"\ndirection = "both"\n${RULES}`,
  );
  (await plant.connect({ name: 'pump' })).repeat(...ROUND);
  await visit(office.url, {}, async (page) => {
    const boxes = region(page, 'Flow').locator('.box', { has: page.getByText(String(site).slice(0, 8)) });
    await shows(boxes.first(), /link · [1-9]/);
    assert.equal(await boxes.count(), 2);

    await plant.kill();
    await shows(boxes.last(), 'link down');
    await shows(page.getByRole('list', { name: 'Troubles' }), /The link wan is down/);
  });
});

test('thousands of rules and types make short lists', async (t) => {
  const numbers = Array.from({ length: 1200 }, (_, index) => index);
  const daemon = await Daemon.start(t, numbers.map((n) => `[[rule]]\nname = "r${n}"\nwhere = "n == ${n}"\n`).join(''));
  (await daemon.connect({ name: 'many' })).send(...numbers.map((n) => ({ type: `t${n}`, n })));
  await visit(daemon.url, {}, async (page) => {
    await shows(region(page, 'Flow').locator('.box'), '1,189 more rules');

    await page.goto(`${daemon.url}#/rules`);
    await shows(region(page, 'All rules'), '1,100 more');
    await page.getByLabel('Find rules').fill('r1199');
    await region(page, 'All rules').getByRole('link', { name: /r1199/ }).click();
    await shows(region(page, 'Funnel'), 'n == 1199');

    await page.goto(`${daemon.url}#/explore`);
    await shows(region(page, 'Catalogue'), 'Only the busiest are listed');
    assert.equal(await page.getByRole('treeitem').count(), 300);
  });
});
