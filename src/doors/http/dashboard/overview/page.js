// The overview: how the daemon itself is doing.

import { Failure, getRules } from '../lib/api.js';
import { h, render } from '../lib/view.js';
import { card, empty, prose } from '../parts/widgets.js';
import { monitor } from '../status/monitor.js';
import { linkLabel } from '../status/rates.js';
import { slowConsumers } from './consumers.js';
import { flow } from './flow.js';
import { lanes } from './lanes.js';
import { tiles } from './tiles.js';

/** @import { Rule, Status } from '../lib/types.js' */

/** A reload can change what a rule reads, and nothing in the status shows that. */
const RULES_FRESH_MILLIS = 15_000;

/** @type {import('../shell/router.js').Page['open']} */
export function overviewPage(root, signal) {
  /** @type {Map<string, Rule>} For their shapes, and what they read */
  let rules = new Map();
  let asked = { names: '', at: 0 };

  const paint = () => {
    const { status } = monitor;
    const heading = h('h1.unseen', {}, 'Overview');
    if (!status) return render(root, heading, empty('Waiting for the daemon'));
    const limited =
      !status.admin &&
      `${status.user ?? 'This user'} is not an admin, so this shows only your own connections, and no rules.`;
    render(
      root,
      heading,
      troubles(status),
      tiles(status),
      card(
        'Flow',
        'events a second, over the last 10 s',
        flow(status, rules, root.clientWidth),
        limited && h('p.note', {}, limited),
      ),
      h('div.pair', {}, lanes(status), slowConsumers(status)),
    );
  };

  const learnRules = async () => {
    const names = monitor.status?.rules?.map(({ name }) => name).join() ?? '';
    if (names === '' || monitor.failure || (names === asked.names && performance.now() - asked.at < RULES_FRESH_MILLIS))
      return;
    asked = { names, at: performance.now() };
    const answer = await getRules(signal);
    if (answer instanceof Failure) return;
    rules = new Map(answer.rules.map((rule) => [rule.name, rule]));
    paint();
  };

  monitor.watch(signal, () => {
    paint();
    void learnRules();
  });
  addEventListener('resize', paint, { signal });
  return paint;
}

/** @param {Status} status */
function troubles(status) {
  const grave = [
    status.journal?.fault && `The journal cannot be written: ${status.journal.fault}`,
    status.cluster?.fault && `Clients are refused: ${status.cluster.fault}`,
    ...(status.actions ?? []).map(({ name, error }) => error && `The action \`${name}\` is failing: ${error}`),
    ...(status.links ?? []).map((link) => link.error && `The link \`${linkLabel(link)}\` is down: ${link.error}`),
  ];
  const mild = [
    status.warning,
    ...(status.cluster?.suspected ?? []).map((node) => `The node \`${node}\` has missed its heartbeats.`),
    status.cluster?.rules_differ && "This node's files have other rules than the cluster, which it follows.",
    ...status.lanes.map(
      ({ name, blocked }) => blocked && `A blocking subscription is holding back the suppliers of \`${name}\`.`,
    ),
  ];
  const notices = [
    ...grave.map((text) => text && h('li.alarm', {}, prose(text))),
    ...mild.map((text) => text && h('li.warn', {}, prose(text))),
  ].filter(Boolean);
  return notices.length > 0 && h('ul.troubles', { 'aria-label': 'Troubles' }, notices.slice(0, 6));
}
