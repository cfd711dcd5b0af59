// The diagram of suppliers, links, rules and consumers.

import { graph, inUnits } from '../draw/graph.js';
import { inColumns, ranks } from '../draw/layout.js';
import { byName, counted, rate } from '../lib/format.js';
import { h } from '../lib/view.js';
import { scroller } from '../parts/widgets.js';
import { address } from '../shell/router.js';
import { monitor } from '../status/monitor.js';
import { linkLabel } from '../status/rates.js';
import { ailment, clientName } from './consumers.js';

/** @import { Arrow, Box, Tone } from '../draw/graph.js' */
/** @import { Connection, Rule, Status } from '../lib/types.js' */
/** @typedef {Box & { rate: number, total: number, inputs: Map<string, number> }} Part `inputs` has the rate from each box that it reads */

const MOST_CLIENTS = 8;
const MOST_RULES = 12;
const HUB = 'hub';
const CARD_PADDING = 48;
/** What the rest of the page takes of the window. */
const OTHER_HEIGHT = 600;

/**
 * @param {Status} status
 * @param {Map<string, Rule>} known
 * @param {number} cardWidth
 */
export function flow(status, known, cardWidth) {
  const incoming = monitor.rate('accepted') ?? 0;
  const senders = busiest(suppliers(status, incoming), MOST_CLIENTS, 'supplier');
  const hub = {
    ...part(HUB, 'All events', 'hub'),
    rate: incoming,
    inputs: new Map(senders.map((sender) => [sender.id, sender.rate])),
  };
  const middle = busiest(rules(status, known), MOST_RULES, 'rule');
  const readers = busiest([...sites(status, 'consumer'), ...consumers(status, known)], MOST_CLIENTS, 'consumer');
  const parts = [...senders, hub, ...middle, ...readers];
  const ids = new Set(parts.map(({ id }) => id));

  /** @type {Map<string, Arrow>} */
  const arrows = new Map();
  for (const { id: head, inputs, tone } of parts) {
    for (const [input, flowing] of inputs) {
      const tail = ids.has(input) ? input : 'more rule';
      // Arrows from rules into the box for the rest could close a cycle.
      if (!ids.has(tail) || (head === 'more rule' && tail !== HUB)) continue;
      const weight = Math.log1p(flowing) / Math.log1p(Math.max(10, incoming, flowing));
      arrows.set(`${tail}\0${head}`, { tail, head, weight, tone: tone === 'idle' ? activity(flowing) : tone });
    }
  }
  const links = [...arrows.values()];
  const leftmost = new Map(parts.map(({ id, role }) => [id, role === 'supplier' ? 0 : role === 'hub' ? 1 : 2]));
  const rank = ranks(leftmost, links) ?? leftmost;
  const last = Math.max(2, ...middle.map(({ id }) => (rank.get(id) ?? 0) + 1));
  for (const { id } of readers) rank.set(id, last);

  const width = Math.max(inUnits(cardWidth) - CARD_PADDING, (Math.max(...rank.values()) + 1) * 160);
  const layout = inColumns(
    rank,
    links,
    { width, height: Math.min(420, Math.max(150, inUnits(innerHeight) - OTHER_HEIGHT)) },
    { width: 176, height: 40 },
  );
  const boxes = parts.map((each) => {
    return {
      ...each,
      tone: each.tone === 'idle' ? activity(each.rate) : each.tone,
      detail: [each.detail, `${rate(each.rate)}/s`].filter(Boolean).join(' · '),
    };
  });
  const key = ['supplier', 'rule', 'consumer'].map((role) => h('li', { class: role }, `${role}s`));
  return [
    scroller('Diagram', graph('flow', 'Suppliers, rules and consumers', layout, boxes, links)),
    h('ul.key', { 'aria-hidden': true }, key),
  ];
}

/**
 * @param {number} flowing
 * @returns {Tone}
 */
function activity(flowing) {
  return flowing > 0 ? 'busy' : 'idle';
}

/**
 * @param {string} id
 * @param {string} label
 * @param {string} role
 * @returns {Part}
 */
function part(id, label, role) {
  return { id, label, role, tone: 'idle', rate: 0, total: 0, inputs: new Map() };
}

/**
 * Those with trouble or the most traffic so far, by name, and one box for the rest.
 * @param {Part[]} parts
 * @param {number} most
 * @param {string} role
 */
function busiest(parts, most, role) {
  parts.sort((a, b) => Number(b.tone !== 'idle') - Number(a.tone !== 'idle') || b.total - a.total);
  const others = parts.length > most ? parts.splice(most - 1) : [];
  parts.sort((a, b) => byName(a.label, b.label));
  if (others.length === 0) return parts;
  const rest = part(`more ${role}`, counted(others.length, `more ${role}`), role);
  for (const other of others) {
    rest.rate += other.rate;
    for (const [input, flowing] of other.inputs) rest.inputs.set(input, (rest.inputs.get(input) ?? 0) + flowing);
  }
  return [...parts, role === 'rule' ? { ...rest, href: address('rules') } : rest];
}

/**
 * The other ends of the links that bring events, or that take them.
 * @param {Status} status
 * @param {'supplier' | 'consumer'} role
 * @returns {Part[]}
 */
function sites(status, role) {
  const [counter, idle] =
    role === 'supplier' ? /** @type {const} */ (['received', 'push']) : /** @type {const} */ (['sent', 'pull']);
  const used = (status.links ?? []).filter(({ direction }) => direction !== idle);
  return used.map((link) => {
    const flowing = monitor.rate(`link ${linkLabel(link)} ${counter}`) ?? 0;
    return {
      ...part(`link ${role} ${linkLabel(link)}`, link.site ?? link.name, role),
      detail: link.up ? 'link' : 'link down',
      tone: link.up ? 'idle' : 'alarm',
      rate: flowing,
      total: link[counter],
      inputs: new Map(role === 'consumer' ? [[HUB, flowing]] : []),
    };
  });
}

/**
 * Whether it is shown as part of a link.
 * @param {Status} status
 * @param {Connection} [connection]
 */
function isLinked(status, connection) {
  return status.links !== undefined && connection?.door === 'link';
}

/**
 * Connections of one name are one supplier.
 * @param {Status} status
 * @param {number} incoming
 */
function suppliers(status, incoming) {
  /** @type {Map<string, Part>} */
  const found = new Map(sites(status, 'supplier').map((site) => [`\0${site.id}`, site]));
  let unexplained = [...found.values()].reduce((rest, site) => rest - site.rate, incoming);
  for (const connection of status.connections.filter((own) => own.accepted > 0 && !isLinked(status, own))) {
    const name = clientName(connection);
    const supplier = found.get(name) ?? { ...part(`supplier ${name}`, name, 'supplier'), detail: connection.door };
    const sending = monitor.rate(`connection ${connection.id}`) ?? 0;
    found.set(name, { ...supplier, rate: supplier.rate + sending, total: supplier.total + connection.accepted });
    unexplained -= sending;
  }
  // Datagrams and short connections are in the totals only.
  const others = {
    ...part('other suppliers', found.size > 0 ? 'other suppliers' : 'suppliers', 'supplier'),
    rate: Math.max(0, unexplained),
  };
  return [...found.values(), ...(found.size === 0 || unexplained > incoming * 0.05 ? [others] : [])];
}

/** @param {string} name One of a `from` */
function inputId(name) {
  return name === 'suppliers' || name === 'harken' ? HUB : `rule ${name}`;
}

/**
 * @param {Status} status
 * @param {Map<string, Rule>} known
 * @returns {Part[]}
 */
function rules(status, known) {
  return (status.rules ?? []).map(({ name, seen, matches = 0 }) => {
    const { shape, from = [] } = known.get(name) ?? {};
    const reading = monitor.rate(`rule ${name} seen`) ?? 0;
    return {
      ...part(`rule ${name}`, name, 'rule'),
      href: address('rules', { name }),
      detail: shape === 'filter' ? 'filter' : counted(matches, 'match', 'matches'),
      rate: output(name, known) ?? 0,
      total: shape === 'filter' ? seen : matches,
      inputs: new Map(from.map((input) => [inputId(input), Math.min(reading, output(input, known) ?? reading)])),
    };
  });
}

/**
 * The rate at which events leave a rule. Readers are not counted by input, so an arrow has this or theirs, if lower.
 * @param {string} name
 * @param {Map<string, Rule>} known
 */
function output(name, known) {
  return monitor.rate(`rule ${name} ${known.get(name)?.shape === 'filter' ? 'seen' : 'matches'}`);
}

/**
 * @param {Status} status
 * @param {Map<string, Rule>} known
 */
function consumers(status, known) {
  const connections = new Map(status.connections.map((connection) => [connection.id, connection]));
  /** @type {Map<string, Part>} */
  const found = new Map();
  for (const subscription of status.subscriptions) {
    const connection = connections.get(subscription.connection);
    // The daemon has one subscription for all that go by multicast.
    if (subscription.multicast || isLinked(status, connection)) continue;
    const name = connection ? clientName(connection) : 'other consumers';
    const consumer = found.get(name) ?? { ...part(`consumer ${name}`, name, 'consumer'), detail: connection?.door };
    found.set(name, consumer);
    const reading = monitor.rate(`subscription ${subscription.connection} ${subscription.id} delivered`) ?? 0;
    consumer.rate += reading;
    consumer.total += subscription.delivered;
    for (const input of subscription.from ?? ['suppliers']) {
      const id = status.admin ? inputId(input) : HUB;
      consumer.inputs.set(id, (consumer.inputs.get(id) ?? 0) + Math.min(reading, output(input, known) ?? reading));
    }
    const { tone, text } = ailment(subscription) ?? {};
    if (tone && consumer.tone !== 'alarm') Object.assign(consumer, { tone, detail: text });
  }
  return [...found.values()];
}
