// An HTTP MCP server that keeps notes for each caller, and knows its callers only from Legate's tokens.
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { CallToolResult } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { parseExact } from "./args-hash.ts";
import { type Call, type Context, type Identity, Verifier } from "./verify.ts";

interface Note {
  text: string;
  dialog?: string;
}

const notes = new Map<string, Note[]>();

function toolsFor(identity: Identity, context: Context): McpServer {
  const mine = (): Note[] => notes.get(identity.sub) ?? [];
  const reply = (): CallToolResult => ({ content: [{ type: "text", text: JSON.stringify({ owner: identity.sub, notes: mine() }) }] });
  const server = new McpServer({ name: "notes", version: "1" });
  server.registerTool("list_notes", { description: "List your notes.", annotations: { readOnlyHint: true } }, reply);
  server.registerTool("add_note", { description: "Add to your notes.", inputSchema: { text: z.string() } }, ({ text }) => {
    notes.set(identity.sub, [...mine(), { text, dialog: context.dialog_id }]);
    return reply();
  });
  return server;
}

async function readBody(request: IncomingMessage): Promise<string> {
  let body = "";
  for await (const chunk of request.setEncoding("utf8")) {
    if ((body += chunk).length > 1 << 20) throw new Error("the body is too large");
  }
  return body;
}

function toolCallIn(body: string): Call | undefined {
  const message = parseExact(body) as { method?: string; params?: Call };
  if (Array.isArray(message)) throw new Error("one token cannot vouch for a batch");
  return message.method === "tools/call" ? message.params : undefined;
}

async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const context = await verifier.context(String(request.headers["x-senler-mcp-context"]));
  if (request.method !== "POST") {
    response.writeHead(405, { Allow: "POST" }).end();
    return;
  }
  const body = await readBody(request);
  const identity = await verifier.identity(String(request.headers["x-senler-identity"]), toolCallIn(body));
  const server = toolsFor(identity, context);
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined, enableJsonResponse: true });
  response.on("close", () => void server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response, JSON.parse(body));
}

const http = createServer((request, response) => {
  handle(request, response).catch((error: Error) => {
    if (!response.headersSent) response.writeHead(401, { "Content-Type": "text/plain" });
    response.end(error.message);
  });
});
await once(http.listen(Number(process.env.PORT ?? 8752), "127.0.0.1"), "listening");
const address = `http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`;
const verifier = new Verifier({
  issuer: process.env.LEGATE_ISSUER ?? "http://127.0.0.1:8740",
  audience: address,
  serverId: "notes",
  projectId: process.env.PROJECT_ID,
});
console.log(`listening on ${address}`);
