// Two clients with different roots use one `server-filesystem` at a URL, side by side:
// `auto|legacy URL [TOKEN TOKEN]`. It fails unless each can read its own file and not the other's.
import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

const [mode, url, ...tokens] = process.argv.slice(2);
const folder = realpathSync(mkdtempSync(join(tmpdir(), 'two-users-')));
const names = ['first', 'second'];

/** @param {string} name @param {number} index */
async function connect(name, index) {
  const home = join(folder, name);
  mkdirSync(home);
  writeFileSync(join(home, 'diary.txt'), `The diary of ${name}.`);
  const client = new Client(
    { name, version: '1.0' },
    { capabilities: { roots: {} }, versionNegotiation: { mode: mode === 'auto' ? 'auto' : 'legacy' } },
  );
  client.setRequestHandler('roots/list', () => ({ roots: [{ uri: pathToFileURL(home).href }] }));
  const headers = tokens[index] ? { authorization: `Bearer ${tokens[index]}` } : undefined;
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  assert.equal(client.getNegotiatedProtocolVersion(), mode === 'auto' ? '2026-07-28' : '2025-11-25');
  return client;
}

/** @param {Client} client @param {string} name @param {Record<string, string>} values */
async function call(client, name, values = {}) {
  const [block] = (await client.callTool({ name, arguments: values })).content;
  return block.type === 'text' ? block.text : '';
}

/** @param {Client} client @param {number} index */
async function visit(client, index) {
  const [own, other] = [names[index], names[1 - index]];
  // The server takes in roots in its own time.
  for (let tries = 0; tries < 500 && !(await call(client, 'list_allowed_directories')).includes(folder); tries += 1) {
    await sleep(20);
  }
  for (let round = 0; round < 10; round += 1) {
    const read = (/** @type {string} */ name) => call(client, 'read_text_file', { path: join(folder, name, 'diary.txt') });
    const [mine, theirs] = await Promise.all([read(own), read(other)]);
    assert.equal(mine, `The diary of ${own}.`);
    assert.match(theirs, /Access denied/);
  }
  await client.close();
}

try {
  await Promise.all((await Promise.all(names.map(connect))).map(visit));
} finally {
  rmSync(folder, { recursive: true });
}
