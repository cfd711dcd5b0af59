// A daemon of one test's own, on loopback.

import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

/** @import { ChildProcess } from 'node:child_process' */
/** @import { TestContext } from 'node:test' */

const HARKEN = process.env.HARKEN ?? fileURLToPath(new URL('../../../target/debug/harken', import.meta.url));
const ROUND_MILLIS = 100;
const MOST_ROUNDS = 600;

/**
 * Runs a command that must succeed, and gives its output.
 * @param {string[]} words
 * @param {string} [input]
 */
export function harken(words, input) {
  return execFileSync(HARKEN, words, { input, encoding: 'utf8', stdio: 'pipe' });
}

export class Daemon {
  #folder = mkdtempSync(join(tmpdir(), 'harken-browser-'));
  #ports = { tcp: 0, http: 0 };
  /** @type {ChildProcess | undefined} */
  #process;
  #test;
  #configuration;

  /**
   * @param {TestContext} test
   * @param {string} configuration All but its listeners
   */
  constructor(test, configuration) {
    this.#test = test;
    this.#configuration = configuration;
    test.after(async () => {
      await this.kill();
      rmSync(this.#folder, { recursive: true });
    });
  }

  /**
   * @param {TestContext} test
   * @param {string} [configuration]
   */
  static async start(test, configuration = '') {
    const daemon = new Daemon(test, configuration);
    await daemon.serve();
    return daemon;
  }

  get address() {
    return `tcp://127.0.0.1:${this.#ports.tcp}`;
  }

  get url() {
    return `http://127.0.0.1:${this.#ports.http}/`;
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  write(name, text) {
    writeFileSync(join(this.#folder, name), text);
    return join(this.#folder, name);
  }

  /** Starts it, on the ports that it had if it has run before. */
  async serve() {
    const listeners = Object.entries(this.#ports).map(
      ([scheme, port]) => `[[listen]]\nurl = "${scheme}://127.0.0.1:${port}"\n`,
    );
    const path = this.write('harken.toml', `${listeners.join('')}\n${this.#configuration}`);
    const child = spawn(HARKEN, ['serve', '-c', path, '--log', 'info', '--log-format', 'text'], {
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    this.#process = child;
    let log = '';
    await new Promise((resolve, reject) => {
      child.on('error', reject).on('close', () => reject(new Error(`the daemon has ended:\n${log}`)));
      createInterface(child.stderr).on('line', (line) => {
        log += `${line}\n`;
        const [tcp, http] = ['tcp', 'http'].map((scheme) =>
          Number(new RegExp(`${scheme}://127\\.0\\.0\\.1:(\\d+)`).exec(log)?.[1]),
        );
        if (tcp && http) resolve((this.#ports = { tcp, http }));
      });
    });
  }

  /**
   * Adds to its configuration while it runs.
   * @param {string} tables
   */
  async extend(tables) {
    this.#configuration += tables;
    appendFileSync(join(this.#folder, 'harken.toml'), tables);
    await (await this.connect({ name: 'reloader' })).command('RELOAD');
  }

  async kill() {
    const child = this.#process;
    if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
    child.kill('SIGKILL');
    await once(child, 'close');
  }

  /**
   * A client of the line protocol.
   * @param {Record<string, string>} hello
   */
  async connect(hello) {
    const socket = connect(this.#ports.tcp, '127.0.0.1');
    // Tests end by killing the daemon.
    socket.on('error', () => socket.destroy());
    this.#test.after(() => socket.destroy());
    const lines = createInterface(socket).on('error', () => socket.destroy());
    const replies = lines[Symbol.asyncIterator]();
    const client = {
      /**
       * @param {string} verb
       * @param {object} [options]
       */
      async command(verb, options = {}) {
        socket.write(`${verb} ${JSON.stringify(options)}\n`);
        let reply = '';
        while (!/^\{"(ok|error)"/.test(reply)) reply = String((await replies.next()).value ?? '{"error":"closed"}');
        assert.match(reply, /^\{"ok"/);
        return reply;
      },
      /** @param {(object | string)[]} events */
      send(...events) {
        socket.write(events.map((event) => `${typeof event === 'string' ? event : JSON.stringify(event)}\n`).join(''));
      },
      /**
       * Sends these ten times a second, for at most a minute.
       * @param {(object | string)[]} events
       */
      repeat(...events) {
        let rounds = 0;
        const timer = setInterval(() => {
          if (socket.destroyed || (rounds += 1) > MOST_ROUNDS) clearInterval(timer);
          else client.send(...events);
        }, ROUND_MILLIS);
        client.send(...events);
        return () => clearInterval(timer);
      },
    };
    await client.command('HELLO', hello);
    return client;
  }

  /** The number of the dashboard's streams, and of their subscriptions. */
  async dashboardUse() {
    const response = await fetch(`${this.url}v1/status`);
    const status = /** @type {import('../../../src/doors/http/dashboard/lib/types.js').Status} */ (
      await response.json()
    );
    const streams = status.connections.filter(({ name }) => name === 'dashboard');
    return {
      streams: streams.length,
      subscriptions: streams.reduce((sum, { subscriptions }) => sum + subscriptions, 0),
    };
  }
}
