// Prints the tools that each official TypeScript client accepts from Legate, a line for each.
// Usage: list.ts URL TOKEN
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token] = process.argv.slice(2);
const info = { name: "interop", version: "1" };
const options = { requestInit: { headers: { Authorization: `Bearer ${token}` } } };

const legacy = new Client(info);
await legacy.connect(new StreamableHTTPClientTransport(new URL(url), options));
const modern = new v2.Client(info, { versionNegotiation: { mode: "auto" } });
await modern.connect(new v2.StreamableHTTPClientTransport(new URL(url), options));

for (const client of [legacy, modern]) {
  console.log((await client.listTools()).tools.map((tool) => tool.name).join(" "));
  await client.close();
}
