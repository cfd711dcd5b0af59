// What the daemon's HTTP routes answer, as far as the dashboard reads it.

/**
 * @typedef {null | boolean | number | bigint | string | JsonArray | JsonObject} Json
 * @typedef {Array<Json>} JsonArray
 * @typedef {{ [key: string]: Json | undefined }} JsonObject
 */

/**
 * @typedef {{ accepted: number, rejected: number, delivered: number, lost: number, queued: number, late: number }} Traffic
 * @typedef {[bound: number, count: number][]} Buckets
 * @typedef {Traffic & {
 *   name: string, priority: number, threads: number, realtime: boolean, blocked: boolean, missed: number,
 *   connections: number, subscriptions: number, cpu_micros: number, deadline_micros?: number, warning?: string,
 *   latency: { max_micros: number, buckets: Buckets },
 * }} Lane
 * @typedef {Traffic & { id: number, name?: string, peer?: string, user?: string, door: string, subscriptions: number }} Connection
 * @typedef {{
 *   connection: number, id: string, lane: string, paused: boolean, multicast?: boolean, from?: string[],
 *   delivered: number, lost: number, queued: number, queued_bytes: number, late: number,
 * }} Subscription
 * @typedef {{
 *   name: string, description?: string, seen: number,
 *   matches?: number, suppressed?: number, evicted?: number, keys?: number, state_bytes?: number,
 * }} RuleCounters
 * @typedef {{
 *   name: string, site?: string, url?: string, direction: 'pull' | 'push' | 'both', up: boolean,
 *   sent: number, received: number, error?: string,
 * }} Link
 * @typedef {{
 *   version: string, epoch: string, seq: number, uptime_seconds: number, user?: string, admin: boolean,
 *   memory_bytes: number, memory_limit_bytes: number, warning?: string, truncated: boolean,
 *   journal?: { fault?: string }, listeners?: { url: string, dropped: number }[],
 *   cluster?: { fault?: string, suspected: string[], rules_differ: boolean },
 *   lanes: Lane[], rules?: RuleCounters[], actions?: { name: string, error?: string }[],
 *   links?: Link[], connections: Connection[], subscriptions: Subscription[],
 * }} Status
 */

/**
 * @typedef {{ stage: string, text: string, passed: number, stopped?: number, used?: number, absent?: boolean }} Stage
 * @typedef {{ seq: number, time: string, event: JsonObject }} Stamped
 * @typedef {Stamped & { sub: string }} Delivery
 * @typedef {RuleCounters & {
 *   from: string[], shape: string, lane?: string, time?: string, stages: Stage[], ended?: Record<string, number>,
 *   pending?: { key: JsonObject, waits: { what: string, until?: string }[] }[],
 *   skipped?: number | { stage: string, event: string, hints: string[] }[], recent?: Stamped[],
 * }} Rule
 */

/**
 * @typedef {{
 *   name: string, parent?: string, children: number, count: number, rate: number, last_seen?: string, estimated?: boolean,
 *   fields?: { name: string, kinds: string[], declared?: string }[], example?: JsonObject,
 *   declared?: string, description?: string, types?: string[], allowed?: string[], rule?: string,
 * }} Entry
 * @typedef {{ types: Entry[], sources: Entry[], fields?: string[], truncated: boolean }} Catalogue
 */

/**
 * @typedef {{ message: string, hint?: string, start: number, end: number }} Problem
 * @typedef {{ valid: boolean, problem?: Problem, warnings?: Problem[] }} Verdict
 */

/**
 * @typedef {'line' | 'strip' | 'bar' | 'dial' | 'light' | 'progress' | 'diagram'} Kind
 * @typedef {{
 *   name: string, description?: string, kind: Kind, from?: string[], where?: string, field?: string, aggregate?: string,
 *   by?: string, arrow?: string[], interval_ms: number, min?: number, max?: number, warn?: number, alarm?: number, unit?: string,
 * }} Gauge
 */

export {};
