// Derives rates and recent percentiles from the counters of two snapshots.

/** @import { Buckets, Link, Status } from '../lib/types.js' */
/** @typedef {{ at: number, status: Status, counters: Map<string, number> }} Snapshot `at` is in milliseconds */

/**
 * No other link has it. Sites that dial in may all use the same name.
 * @param {Link} link
 */
export function linkLabel({ name, site, url }) {
  return url === undefined && site !== undefined ? `${site}/${name}` : name;
}

/**
 * @param {Status} status
 * @param {number} at
 * @returns {Snapshot}
 */
export function snapshot(status, at) {
  /** @type {Map<string, number>} */
  const counters = new Map();
  /** @type {(name: string, count: number) => void} */
  const add = (name, count) => void counters.set(name, (counters.get(name) ?? 0) + count);
  for (const lane of status.lanes) {
    for (const counter of /** @type {const} */ ([
      'accepted',
      'rejected',
      'delivered',
      'lost',
      'missed',
      'late',
      'cpu_micros',
    ])) {
      add(counter, lane[counter]);
      add(`lane ${lane.name} ${counter}`, lane[counter]);
    }
  }
  for (const rule of status.rules ?? []) {
    add('matches', rule.matches ?? 0);
    add(`rule ${rule.name} seen`, rule.seen);
    add(`rule ${rule.name} matches`, rule.matches ?? 0);
  }
  for (const link of status.links ?? []) {
    add(`link ${linkLabel(link)} sent`, link.sent);
    add(`link ${linkLabel(link)} received`, link.received);
  }
  for (const { id, accepted } of status.connections) add(`connection ${id}`, accepted);
  for (const { connection, id, delivered, lost } of status.subscriptions) {
    add(`subscription ${connection} ${id} delivered`, delivered);
    add(`subscription ${connection} ${id} lost`, lost);
  }
  return { at, status, counters };
}

/**
 * Whether the counters have begun anew. With a journal the epoch stays, but the uptime falls behind.
 * @param {Snapshot} before
 * @param {Snapshot} after
 */
export function restarted(before, after) {
  const fell = ['accepted', 'cpu_micros'].some(
    (name) => (after.counters.get(name) ?? 0) < (before.counters.get(name) ?? 0),
  );
  return (
    fell || after.status.epoch !== before.status.epoch || after.status.uptime_seconds < before.status.uptime_seconds
  );
}

/**
 * How fast a counter has grown, a second, since the first of these snapshots that has it.
 * @param {Snapshot[]} snapshots
 * @param {string} name
 */
export function growth(snapshots, name) {
  const [first, last] = [snapshots.find(({ counters }) => counters.has(name)), snapshots.at(-1)];
  const [from, to] = [first?.counters.get(name), last?.counters.get(name)];
  if (!first || !last || first === last || from === undefined || to === undefined) return undefined;
  return (Math.max(0, to - from) * 1000) / (last.at - first.at);
}

/**
 * The bound below which `share` of what was counted between two histograms lies.
 * @param {Buckets} before
 * @param {Buckets} after
 * @param {number} share
 */
export function percentile(before, after, share) {
  const earlier = new Map(before);
  const added = after
    .map(([bound, count]) => ({ bound, count: count - (earlier.get(bound) ?? 0) }))
    .filter(({ count }) => count > 0);
  let wanted = Math.ceil(added.reduce((sum, { count }) => sum + count, 0) * share);
  return added.find(({ count }) => (wanted -= count) <= 0)?.bound;
}
