"""`import` for JavaScript and TypeScript."""

import json

import pytest

from drift_bot.core.errors import Broken, InputError
from drift_bot.render.environment import PROBE
from tests.render.trees import TOOL, render, render_all
from tests.support.optional import need_program

TYPESCRIPT_HOOKS = (PROBE / "typescript.mjs").as_uri()
SHAPES = """
import { z } from "zod";
export enum Size { Small = "small", Large = "large" }
export const order = {
  item: z.string().describe("Any café item"),
  size: z.enum(Size).optional(),
  count: z.number().int().min(1).default(1),
};
"""
TOOL_SET = """
import { tool } from "ai";
import { z } from "zod";
const inputSchema = z.object({
  item: z.string().describe("Any café item"),
  size: z.enum(["small", "large"]).optional(),
  count: z.number().int().min(1).default(1),
});
export const tools = {
  order: tool({ description: "Order.", inputSchema, execute: async () => "" }),
};
"""
SERVER = """
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { order } from "./shapes.js";
import { Size } from "@/shapes";
export function makeServer(): McpServer {
  const server = new McpServer({ name: Size.Small, version: "1" }, { instructions: "Be brief." });
  server.registerTool("order", { inputSchema: order }, async () => ({ content: [] }));
  return server;
}
"""
# Programs run the same TypeScript through the probe's own hooks.
HOOKS = """
import { register } from "node:module";
register(process.env.HOOKS, { data: process.cwd() + "/src/server.ts" });
"""


@pytest.fixture(autouse=True)
def _node():
    need_program("node")


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.mjs:tools", "export const tools = [TOOL]"),
        ("a.mjs:default", "export default async () => ({ ping: TOOL })"),
        ("a.cjs:shop.tools", "module.exports = { shop: { tools: TOOL } }"),
        ("my lib/a.mjs:it", "export const it = [TOOL]; console.log('[]'); setInterval(Date, 9)"),
    ],
)
def test_plain_data(tmp_path, file, source):
    files = {file.partition(":")[0]: source.replace("TOOL", json.dumps(TOOL))}
    assert render(tmp_path, "import", file, files).block().items == [TOOL]


def test_a_python_module_may_be_named_like_a_script(tmp_path):
    files = {"app/js.py": f"TOOLS = [{TOOL}]"}
    assert render(tmp_path, "import", "app.js:TOOLS", files).block().items == [TOOL]


def test_failures_name_their_cause(tmp_path):
    files = {"a.mjs": "export const agent = new (class Agent { run() {} })()"}
    with pytest.raises(InputError, match=r"\(Agent\).*capture"):
        render(tmp_path, "import", "a.mjs:agent", files)
    with pytest.raises(Broken) as caught:
        render(tmp_path, "import", "a.mjs:tools", files)
    assert caught.value.output.endswith("a.mjs has no export tools")
    with pytest.raises(Broken, match=r"src/b\.ts does not exist"):
        render(tmp_path, "import", "src/b.ts:tools", files)


@pytest.fixture
def shop(tmp_path, node_modules):
    """Renders a TypeScript project that depends on the given providers."""
    (tmp_path / "node_modules").symlink_to(node_modules)

    def render_shop(source, value, program="", providers=("anthropic",), **keys):
        dependencies = {f"@ai-sdk/{name}": "*" for name in providers}
        files = {
            "package.json": json.dumps({"type": "module", "dependencies": dependencies}),
            "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}, }}',
            "src/shapes.ts": SHAPES,
            "src/tools.js": TOOL_SET,
            "src/server.ts": SERVER,
            "main.mjs": program,
        }
        return render_all(
            tmp_path, source, value, files, env={"HOOKS": TYPESCRIPT_HOOKS}, **keys
        ).samples

    return render_shop


@pytest.mark.registry
def test_an_ai_sdk_tool_set_is_what_its_provider_sends(shop):
    models = {"anthropic": "claude-sonnet-4-6", "openai": "gpt-5", "google": "gemini-2.5-flash"}
    program = f"""
import {{ generateText }} from "ai";
import {{ tools }} from "./src/tools.js";
for (const [name, model] of Object.entries({json.dumps(models)})) {{
  const provider = (await import(`@ai-sdk/${{name}}`))[name];
  const settings = {{ system: name, tools, prompt: "hi", stopWhen: () => false }};
  await generateText({{ model: provider(model), ...settings }});
}}
"""
    sent = shop("capture", "node main.mjs", program).values()
    for (provider, model), sample in zip(models.items(), sent, strict=True):
        keys = {"providers": ["openai", "google"], "model": f"{provider}:{model}"}
        imported = shop("import", "src/tools.js:tools", **({} if provider == "anthropic" else keys))
        assert imported[""].block().data == sample.block().data
        assert "café".encode() in sample.block().data


@pytest.mark.registry
def test_a_tool_set_is_refused_where_two_providers_could_send_it(shop):
    with pytest.raises(InputError, match='model = "PROVIDER:MODEL"'):
        shop("import", "src/tools.js:tools", providers=["openai", "google"])


@pytest.mark.registry
def test_a_tool_set_that_holds_no_function(shop):
    program = """
import { jsonSchema, tool } from "ai";
export const tools = { ping: tool({ inputSchema: jsonSchema({ type: "object" }) }) };
"""
    assert [tool.name for tool in shop("import", "main.mjs:tools", program)[""].block().tools] == [
        "ping"
    ]


@pytest.mark.registry
def test_a_server_object_lists_what_it_lists_on_stdio(shop):
    program = (
        HOOKS
        + """
const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
await (await import("./src/server.ts")).makeServer().connect(new StdioServerTransport());
"""
    )
    imported = shop("import", "src/server.ts:makeServer")[""]
    assert imported.document == shop("mcp", "node main.mjs", program)[""].document
    assert imported.block().instructions == "Be brief."
