// Plays one script to a reference server, and prints each message that comes back, a line each:
// `everything|filesystem REVISION TARGET...`. What differs from run to run is masked.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

/** @typedef {Record<string, any>} Json */

const [role, revision, target, ...args] = process.argv.slice(2);
const folder = realpathSync(mkdtempSync(join(tmpdir(), 'transcript-')));
const transport = target.startsWith('http://')
  ? new StreamableHTTPClientTransport(new URL(target))
  : new StdioClientTransport({ command: target, args, stderr: 'ignore' });

/** @type {Json[]} */
const received = [];
let root = folder;
let lastId = 0;

/** @param {Json} message */
const send = (message) => transport.send(/** @type {any} */ ({ jsonrpc: '2.0', ...message }));

/** @param {string} method @returns {Json} */
function answer(method) {
  if (method === 'roots/list') return { roots: [{ uri: pathToFileURL(root).href, name: 'work' }] };
  if (method === 'elicitation/create') return { action: 'accept', content: { name: 'Zoë', check: true } };
  return { role: 'assistant', model: 'none', content: { type: 'text', text: 'Sampled.' } };
}

/** @param {Json} message */
transport.onmessage = (message) => {
  received.push(message);
  if (message.method && 'id' in message) void send({ id: message.id, result: answer(message.method) });
};

/** Waits for the `count`th message that `isWanted`.
 * @param {(message: Json) => boolean} isWanted @returns {Promise<Json>} */
async function receive(isWanted, count = 1) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(5)) {
    const message = received.filter(isWanted).at(count - 1);
    if (message) return message;
  }
  throw new Error(`Message ${count} of ${isWanted} did not come. The last was ${JSON.stringify(received.at(-1))}`);
}

/** @param {string} method @param {number} count */
const hear = (method, count) => receive((message) => message.method === method, count);

/** @param {string} method @param {Json} [params] @param {number | string} id */
async function request(method, params, id = ++lastId) {
  await send({ id, method, params });
  return receive((message) => message.id === id && !message.method);
}

/** @param {string} name @param {Json} values @param {Json} rest */
const call = (name, values = {}, rest = {}) => request('tools/call', { name, arguments: values, ...rest });

async function initialize() {
  const capabilities = { roots: { listChanged: true }, sampling: {}, elicitation: { form: {}, url: {} } };
  const clientInfo = { name: 'transcript', version: '1.0' };
  await request('initialize', { protocolVersion: revision, capabilities, clientInfo });
  if ('setProtocolVersion' in transport) transport.setProtocolVersion(revision);
  await send({ method: 'notifications/initialized' });
}

/** What any server must answer, or refuse. */
async function askForEverything() {
  for (const list of ['tools', 'prompts', 'resources', 'resources/templates']) await request(`${list}/list`);
  await request('ping');
  await request('com.example/unknown', { z: 1, a: 2 });
  await request('prompts/get', { name: 'absent' });
  await request('resources/read', { uri: 'demo://absent' });
  await call('absent');
}

async function playEverything() {
  // It asks for roots between calls, and then logs that it has them.
  await hear('notifications/message', 1);
  await askForEverything();
  await call('echo', { message: 'né\u2028\u{1f600}' });
  await call('get-sum', { a: 0.1, b: 1e21 });
  await call('get-sum', { a: 'one' });
  await call('get-tiny-image');
  await call('get-annotated-message', { messageType: 'error', includeImage: true });
  await call('get-resource-links', { count: 2 });
  await call('get-resource-reference', { resourceType: 'Text', resourceId: 3 });
  await call('get-structured-content', { location: 'Chicago' });
  await call('get-roots-list');
  await call('trigger-sampling-request', { prompt: 'Hello.' });
  await call('trigger-elicitation-request');
  await call('trigger-url-elicitation', { url: 'https://example.com/pay', elicitationId: 'pay-1' });
  await call('trigger-url-elicitation', { url: 'https://example.com/pay', errorPath: true });
  await call('trigger-long-running-operation', { duration: 0.3, steps: 3 }, { _meta: { progressToken: 7 } });

  await request('prompts/get', { name: 'args-prompt', arguments: { city: 'Cairo' } });
  await request('prompts/get', { name: 'resource-prompt', arguments: { resourceType: 'Text', resourceId: '1' } });
  const ref = { type: 'ref/prompt', name: 'completable-prompt' };
  await request('completion/complete', { ref, argument: { name: 'department', value: 'E' } });
  const uri = 'demo://resource/static/document/features.md';
  await request('resources/read', { uri });

  await send({ method: 'notifications/roots/list_changed' });
  await hear('notifications/message', 2);
  await request('resources/subscribe', { uri });
  await call('toggle-subscriber-updates');
  // The first comes at once, and the second when no call is under way.
  await hear('notifications/resources/updated', 2);
  await call('toggle-subscriber-updates');
  await request('logging/setLevel', { level: 'error' });
  await request('resources/unsubscribe', { uri });

  const started = await call('simulate-research-query', { topic: 'tides' }, { task: { ttl: 60_000 } });
  const { taskId } = started.result.task;
  await request('tasks/result', { taskId });
  await request('tasks/get', { taskId });
  await request('tasks/list');
}

/** The server takes in roots in its own time. These calls are left out of the transcript. */
async function waitForRoot() {
  for (let tries = 0; tries < 1000; tries += 1) {
    const reply = await request('tools/call', { name: 'list_allowed_directories' }, `unprinted-${root}-${tries}`);
    received.splice(received.indexOf(reply), 1);
    if (reply.result.content[0].text.endsWith(root)) return;
    await sleep(20);
  }
  throw new Error(`The server never took the root ${root}`);
}

async function playFilesystem() {
  const path = join(folder, 'notes é.txt');
  const inner = join(folder, 'inner');
  mkdirSync(inner);
  writeFileSync(join(inner, 'dot.png'), Buffer.from([0x89, 0x50, 0x4e, 0x47]));
  await waitForRoot();
  await askForEverything();
  await call('write_file', { path, content: 'one\r\ntwo\u0000\n' });
  await call('edit_file', { path, edits: [{ oldText: 'one', newText: 'uno' }] });
  await call('read_text_file', { path });
  await call('read_media_file', { path: join(inner, 'dot.png') });
  await call('directory_tree', { path: folder });
  await call('search_files', { path: folder, pattern: '**/*.png' });
  await call('read_text_file', { path: join(folder, 'absent') });
  await call('read_text_file', {});

  root = inner;
  await send({ method: 'notifications/roots/list_changed' });
  await waitForRoot();
  await call('read_text_file', { path });
  await call('list_directory', { path: inner });
}

/** @param {Json} message */
function print(message) {
  // JSON-RPC leaves the order of the outer keys open, and the ids of its requests to each sender.
  const { id, method, params, result, error } = message;
  const line = JSON.stringify(method ? { method, params } : { id, result, error })
    .replaceAll(folder, 'FOLDER')
    .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z|\d+:\d\d:\d\d(\s[AP]M)?/g, 'TIME')
    .replaceAll(/"[\da-f]{32}"|"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}"/g, '"ID"');
  console.log(line);
}

try {
  await transport.start();
  await initialize();
  await (role === 'everything' ? playEverything() : playFilesystem());
  received.forEach(print);
} finally {
  if ('terminateSession' in transport) await transport.terminateSession();
  await transport.close();
  rmSync(folder, { recursive: true });
}
