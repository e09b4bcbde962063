import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "support", version: "1.0.0" });
server.registerTool(
  "search_orders",
  {
    description: "Find a customer's orders.",
    inputSchema: {
      customer: z.string().describe("The customer's id."),
      limit: z.number().int().min(1).max(100).default(20).describe("How many to return."),
    },
  },
  async ({ customer }) => ({ content: [{ type: "text", text: customer }] }),
);
await server.connect(new StdioServerTransport());
