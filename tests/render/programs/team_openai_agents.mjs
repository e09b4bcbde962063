import { Agent, run, tool } from "@openai/agents";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Refund an order.",
  parameters: z.object({}),
  execute: async () => ({ ran: "refund" }),
});
const billing = new Agent({ name: "billing", instructions: "Handle refunds.", tools: [refund] });
await run(new Agent({ name: "triage", instructions: "Route.", handoffs: [billing] }), "hi");
