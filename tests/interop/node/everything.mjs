// Runs the reference server: `PATH ROLE [--http ADDR]`, where PATH is /mcp or /sse.
import { Server } from 'node:http';

const [path, , , address] = process.argv.slice(2);
const [host, port] = address?.split(':') ?? [];

// It would listen on every interface.
const listen = Server.prototype.listen;
/** @this {Server} @param {...unknown} options */
Server.prototype.listen = function (...options) {
  return Reflect.apply(listen, this, [Number(port), host, options.at(-1)]);
};

process.argv[2] = !address ? 'stdio' : path === '/sse' ? 'sse' : 'streamableHttp';
const main = '@modelcontextprotocol/server-everything/dist/index.js';
await import(main);
