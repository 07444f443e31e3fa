// Uses the `tracker` example as two tenants at once, with the TypeScript SDK: `MODE URL ACME_KEY GLOBEX_KEY`.
import { EventEmitter, once } from 'node:events';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

const [mode, url, acmeKey, globexKey] = process.argv.slice(2);

/** One tenant's client, with what it has been asked and told. */
class Tenant {
  client = new Client(
    { name: 'interop', version: '1.0' },
    { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: mode === 'auto' ? 'auto' : 'legacy' } },
  );
  /** @type {string[]} */
  asked = [];
  /** @type {string[]} */
  heard = [];
  events = new EventEmitter();

  /** @param {string} key */
  async connect(key) {
    // It declines the first question, and accepts the others.
    this.client.setRequestHandler('elicitation/create', ({ params }) =>
      this.asked.push(params.message) === 1 ? { action: 'decline' } : { action: 'accept', content: { confirm: true } },
    );
    this.client.setNotificationHandler('notifications/resources/updated', ({ params }) => {
      this.heard.push(params.uri);
      this.events.emit('heard');
    });
    const requestInit = { headers: { authorization: `Bearer ${key}` } };
    await this.client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
    return this;
  }

  /** The structured output, or else the text.
   * @param {string} name @param {Record<string, unknown>} values @returns {Promise<any>} */
  async call(name, values = {}) {
    const { content, structuredContent } = await this.client.callTool({ name, arguments: values });
    return structuredContent ?? (content[0].type === 'text' && content[0].text);
  }

  /** The URIs that the server admits.
   * @param {string[]} uris */
  async subscribe(uris) {
    if (mode === 'auto') {
      return (await this.client.listen({ resourceSubscriptions: uris })).honoredFilter.resourceSubscriptions;
    }
    const outcomes = await Promise.allSettled(uris.map((uri) => this.client.subscribeResource({ uri })));
    return uris.filter((_, index) => outcomes[index].status === 'fulfilled');
  }

  async hearOfAnIssue() {
    if (this.heard.length === 0) await once(this.events, 'heard', { signal: AbortSignal.timeout(10_000) });
  }

  /** It asks by `request`, since `listResources` joins the pages. */
  async pageSizes() {
    let page = await this.client.request({ method: 'resources/list' });
    const sizes = [page.resources.length];
    while (page.nextCursor !== undefined) {
      page = await this.client.request({ method: 'resources/list', params: { cursor: page.nextCursor } });
      sizes.push(page.resources.length);
    }
    return sizes;
  }
}

const acme = await new Tenant().connect(acmeKey);
const globex = await new Tenant().connect(globexKey);
/** @template T @param {(tenant: Tenant) => Promise<T>} work */
const both = (work) => Promise.all([work(acme), work(globex)]);

/** @type {Record<string, unknown>} */
const seen = { version: acme.client.getNegotiatedProtocolVersion() };
seen.created = await acme.call('create_issue', { title: 'Paint', due: '2027-03-01' });
await globex.call('create_issue', { title: 'Sweep' });

seen.admitted = await both((tenant) => tenant.subscribe(['issue://1', 'issue://2']));
seen.renamed = await acme.call('update_issue', { id: 1, title: 'Paint the shed' });
seen.cleared = await acme.call('update_issue', { id: 1, due: null });
seen.foreign = await globex.call('get_issue', { id: 1 });
// Changes arrive in order, so any of acme's would reach globex before its own.
await globex.call('update_issue', { id: 2, due: '2027-04-01' });
await both((tenant) => tenant.hearOfAnIssue());
seen.heard_by_globex = globex.heard;
const [contents] = (await acme.client.readResource({ uri: 'issue://1' })).contents;
seen.read = 'text' in contents && JSON.parse(contents.text);

for (let number = 0; number < 104; number++) await acme.call('create_issue', { title: `Chore ${number}` });
seen.pages = await both((tenant) => tenant.pageSizes());
const remove = () => acme.call('delete_issue', { id: 1 });
seen.deleted = [await remove(), await remove(), await remove()];
seen.asked = acme.asked;
seen.exported = await both(async (tenant) => (await tenant.call('export')).issues.length);

await both((tenant) => tenant.client.close());
console.log(JSON.stringify(seen));
