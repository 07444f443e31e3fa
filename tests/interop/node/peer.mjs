// A server and a client on the TypeScript SDK: `server ROLE [--http ADDR]`, or `client MODE TARGET...`.
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { NodeStreamableHTTPServerTransport, toNodeHandler } from '@modelcontextprotocol/node';
import * as mcp from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import * as z from 'zod';

/** @param {string} text @returns {mcp.CallToolResult} */
const say = (text, isError = false) => ({ content: [{ type: 'text', text }], isError });

/** @param {string} role */
function build(role) {
  const server = new mcp.McpServer({ name: role, version: '1.0' });
  if (role === 'bistro') {
    const requestedSchema = z.object({ confirm: z.boolean() });
    server.registerTool('book_table', { inputSchema: z.object({ date: z.string() }) }, ({ date }, context) => {
      const answer = mcp.acceptedContent(context.mcpReq.inputResponses, 'table', requestedSchema);
      if (answer) return say(answer.confirm ? `Booked for ${date}.` : 'No booking made.');
      const table = mcp.inputRequired.elicit({ message: `Book a table for ${date}?`, requestedSchema });
      return mcp.inputRequired({ inputRequests: { table } });
    });
    return server;
  }
  server.registerTool('forecast', { inputSchema: z.object({ city: z.string() }) }, ({ city }) =>
    city === 'London' ? say('Rain.') : say(`No forecast for '${city}'.`, true),
  );
  const template = new mcp.ResourceTemplate('weather://{city}', { list: undefined });
  server.registerResource('report', template, {}, (uri, { city }) => ({
    contents: [{ uri: uri.href, text: `${city}: Sun.` }],
  }));
  return server;
}

/** Legacy clients get sessions, since they cannot be asked without one.
 * @param {string} role @param {string} address */
function serveHttp(role, address) {
  const modern = toNodeHandler(mcp.createMcpHandler(() => build(role), { legacy: 'reject' }));
  /** @type {Map<unknown, NodeStreamableHTTPServerTransport>} */
  const sessions = new Map();
  const [host, port] = address.split(':');
  createServer(async (request, response) => {
    if (request.headers['mcp-method']) return modern(request, response);
    let session = sessions.get(request.headers['mcp-session-id']);
    if (!session) {
      const id = randomUUID();
      session = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: () => id });
      sessions.set(id, session);
      await build(role).connect(session);
    }
    return session.handleRequest(request, response);
  }).listen(Number(port), host);
}

/** @param {string} mode @param {string} target @param {string[]} args */
async function visit(mode, target, args) {
  const client = new Client(
    { name: 'interop', version: '1.0' },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: mode === 'auto' ? 'auto' : 'legacy' } },
  );
  /** @type {string[]} */
  const asked = [];
  client.setRequestHandler('elicitation/create', ({ params }) => {
    asked.push(params.message);
    return { action: 'accept', content: { confirm: params.message.includes('Friday') } };
  });
  await client.connect(
    target.startsWith('http://')
      ? new StreamableHTTPClientTransport(new URL(target))
      : new StdioClientTransport({ command: target, args }),
  );
  /** @param {string} name @param {Record<string, string>} values */
  const call = async (name, values) => {
    const { content, isError } = await client.callTool({ name, arguments: values });
    return { text: content.map((block) => (block.type === 'text' ? block.text : '')).join('\n'), isError };
  };

  /** @type {Record<string, unknown>} */
  const seen = { version: client.getNegotiatedProtocolVersion() };
  if ((await client.listTools()).tools.some((tool) => tool.name === 'book_table')) {
    seen.friday = (await call('book_table', { date: 'Friday' })).text;
    seen.monday = (await call('book_table', { date: 'Monday' })).text;
    seen.asked = asked;
  } else {
    const unknown = await call('forecast', { city: 'Atlantis' });
    const [contents] = (await client.readResource({ uri: 'weather://Cairo' })).contents;
    seen.london = (await call('forecast', { city: 'London' })).text;
    seen.atlantis = unknown.isError && unknown.text.includes("No forecast for 'Atlantis'.");
    seen.cairo = 'text' in contents && contents.text;
  }
  await client.close();
  return seen;
}

const [verb, first, second, ...rest] = process.argv.slice(2);
if (verb === 'client') console.log(JSON.stringify(await visit(first, second, rest)));
else if (second === '--http') serveHttp(first, rest[0]);
else serveStdio(() => build(first));
