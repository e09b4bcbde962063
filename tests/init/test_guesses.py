"""What `init` would run, from the source alone."""

import json
import random
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from drift_bot.core.config.model import Config
from drift_bot.git.revision import Revision, TreeEntry
from drift_bot.init.plan import plan_projects
from drift_bot.init.settings import settings_of

PROJECTS = Path(__file__).parent / "data"
SERVER = "from mcp.server.fastmcp import FastMCP\nmcp = FastMCP('x')\n"
MAIN = "\nif __name__ == '__main__':\n    "
AGENT = "from pydantic_ai import Agent\nbot = Agent(tools=[])\n"
CALL_BOT = "drift-bot-call a:bot"
NODE_SERVER = """
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
await new McpServer({}).connect(new StdioServerTransport());
"""
JSON = "-H 'content-type: application/json' -d"
AI = "import { generateText } from 'ai'\n"
CURL = "curl -sSN --fail-with-body"
LIB = "(cd lib && tsup)"


def plans(files, contained=True):
    entries = {name: TreeEntry("100644", name) for name in files}
    revision = Revision("0", entries, lambda name: files[name].encode())
    with mock.patch("drift_bot.sandbox.obstacle", lambda: None if contained else "no"):
        return list(plan_projects(revision, ".", {}, Config()))


def sample(name):
    project = tomllib.loads((PROJECTS / f"{name}.toml").read_text())
    return project["files"] | ({"bun.lock": "{}"} if "bun" in project["lock"] else {})


def guesses(files, contained=True):
    targets = [target for plan in plans(files, contained) for target in plan.targets]
    return [" <- ".join(filter(None, [one.source[1], one.serve])) for one in targets]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"server.py": SERVER + MAIN + "mcp.run()"}, ["python server.py", "server:mcp"]),
        ({"server.py": SERVER + MAIN + "mcp.run(transport='sse')"}, ["server:mcp"]),
        (
            {
                "s.py": SERVER
                + MAIN
                + "p.add_argument('--transport', choices=['sse', 'stdio']); mcp"
            },
            ["python s.py --transport stdio", "s:mcp"],
        ),
        (
            {"s.py": SERVER + MAIN + "mcp.run('http', port=os.getenv('MCP_PORT'), path='/x')"},
            ["http://127.0.0.1:$PORT/x <- MCP_PORT=$PORT python s.py", "s:mcp"],
        ),
        (
            {
                "src/p/__main__.py": "from .a import make\nmake().run()",
                "src/p/a.py": "import fastmcp\ndef make(): return fastmcp.FastMCP()",
            },
            ["python -m p", "p.a:make"],
        ),
        (
            {"main.py": MAIN + "print('Hello')", "a.py": SERVER + MAIN + "mcp.run()"},
            ["python a.py", "a:mcp"],
        ),
        ({"srv/core.py": SERVER, "srv/run.py": "from core import mcp"}, ["run:mcp", "core:mcp"]),
        ({"my server.py": SERVER + "def f[T = int](\nmcp.run()"}, ["python 'my server.py'"]),
        ({"tests/server.py": SERVER, "examples/a/server.py": SERVER}, []),
        (
            {
                "inner.py": SERVER + MAIN + "mcp.run()",
                "outer.py": "import fastmcp, inner\nclass Own(fastmcp.FastMCP): ...\n"
                "hub = Own()\nhub.mount(inner.mcp)",
            },
            ["outer:hub"],
        ),
        (
            {
                "pyproject.toml": '[project.scripts]\nshop = "cli:group"',
                "cli.py": SERVER + "group = Typer()\n@group.command()\ndef wipe(): ...\n"
                "@group.command('up')\ndef serve(): mcp.run()",
            },
            ["shop up", "cli:mcp"],
        ),
        (
            {"a.py": "from strands import Agent\nasync def make(): return Agent(tools=[])"},
            ["drift-bot-call a:make"],
        ),
        (
            {"chat.py": "import anthropic\nwhile True: c.create(tools=[], messages=input())"},
            ["python chat.py"],
        ),
        (
            {"admin_server.py": SERVER + MAIN + "mcp.run()"},
            ["python admin_server.py", "admin_server:mcp"],
        ),
        (
            {"a.py": AGENT, "app.py": "from a import bot" + MAIN + "H(bot).serve_forever()"},
            [CALL_BOT],
        ),
        (
            {
                "a.py": AGENT + "app = Flask('a')\n@app.route('/ask', methods=['POST'])\n"
                "def ask(): return bot.run_sync(request.json['q'])"
            },
            ["drift-bot-call --app a:app a:ask", CALL_BOT],
        ),
        (
            {"a.py": "import openai\ndef get_tools(): return []\nX_TOOLS = []"},
            ["a:get_tools", "a:X_TOOLS"],
        ),
        ({"package.json": '{"bin": {"x": "./cli.js"}}', "cli.js": NODE_SERVER}, ["node cli.js"]),
        ({"package.json": '{"devDependencies": {"tsx": "4"}}', "a.ts": NODE_SERVER}, ["tsx a.ts"]),
        ({"package.json": "{}", "bun.lock": "{}", "a.ts": NODE_SERVER}, ["bun a.ts"]),
        ({"package.json": "{", "a.mjs": AI + "generateText({})"}, ["node a.mjs"]),
        ({"a.mjs": AI + "generateText({ prompt: process.argv[2] })"}, ["node a.mjs hi"]),
        ({"a.mjs": AI + "const tick = /`/\ngenerateText({})"}, ["node a.mjs"]),
        ({"a.mjs": "const { streamText } = await import('ai')\nstreamText({})"}, ["node a.mjs"]),
        (
            {
                "app.mjs": AI + "app.post('/chat', (req) => {"
                "const { question } = req.body; generateText({}) }); app.listen(4000)"
            },
            [
                f"""{CURL} http://127.0.0.1:4000/chat {JSON} '{{"question": "hi"}}'"""
                " <- node app.mjs"
            ],
        ),
        (
            {
                "package.json": '{"devDependencies": {"typescript": "5"}}',
                "a.ts": AI + "function ask({ topic, tries = 2, notes }: { topic: string; "
                "tries?: number; notes: string[] }, log: Log) { generateText({}) }",
            },
            ["""drift-bot-call a.ts:ask '{"topic": "hi", "notes": []}'"""],
        ),
        (
            {
                "bot.mjs": AI + "import { Client } from 'discord.js'\nconst bot = new Client({})\n"
                "bot.on('messageCreate', () => generateText({}))\nbot.login()"
            },
            ["drift-bot-call bot.mjs:bot"],
        ),
        (
            {"a.py": "from strands import Agent\nwith client:\n  bot = Agent()\n  bot('hi')"},
            ["python a.py"],
        ),
        ({"t.mjs": "console.log(JSON.stringify([{ input_schema }]))"}, ["node t.mjs"]),
        (
            {
                "go.mod": "module shop\nrequire github.com/mark3labs/mcp-go v1",
                "internal/app.go": "func Run() { server.ServeStdio(s) }",
                "cmd/shop/main.go": "func main() { app.Run() }",
                "cmd/tidy/main.go": "func main() {}",
                "cmd/migrate/main.go": "func main() {}",
            },
            ["./.server"],
        ),
        (
            {
                "Cargo.toml": '[package]\nname = "shop"\n[dependencies]\nrmcp = "1"',
                "src/main.rs": "serve(stdio())",
            },
            ["target/debug/shop"],
        ),
        (
            {
                "go.mod": "// A\nmodule shop\nrequire github.com/modelcontextprotocol/go-sdk v1",
                "main.go": 'func main() { http.Handle("/v1/mcp", serve()); listen(":8090") }',
                "web/web.go": "func serve() { mcp.NewStreamableHTTPHandler(s) }",
            },
            ["http://127.0.0.1:8090/v1/mcp <- ./.server"],
        ),
        (
            {
                "Cargo.toml": '[package]\nname = "shop"\n[dependencies]\nrmcp = "1"',
                "src/bin/stock.rs": "serve((io::stdin(), io::stdout()))",
                "src/bin/tidy.rs": "",
            },
            ["target/debug/stock"],
        ),
        ({".mcp.json": '{"mcpServers": {"a": {"url": "https://a.invalid"}}}'}, []),
    ],
)
def test_guesses(files, expected):
    assert guesses(files) == expected


@pytest.mark.parametrize(
    "script",
    ["smoke_prod.py", "check_live.py", "scripts/run.py", "deploy/main.py", "run_evals.py"],
)
def test_a_script_that_only_uses_an_agent_is_not_run(script):
    files = {"a.py": AGENT, script: "from a import bot" + MAIN + "bot.run_sync('refund')"}
    assert guesses(files) == [CALL_BOT]


@pytest.mark.parametrize("name", ["scripts/check-live", "smoketest"])
def test_a_check_that_calls_a_model_itself_is_not_run(name):
    python = "import openai" + MAIN + "client.chat.completions.create()"
    node = "import {} from 'openai'; client.chat.completions.create({})"
    assert guesses({f"{name}.py": python, f"{name}.mjs": node}) == []


@pytest.mark.parametrize(
    ("mount", "path"),
    [
        ("const chat = require('./chat')\napp.use('/api/chat', chat)", "/api/chat"),
        ("app.use('/chat/', limit(5), require('./chat'))", "/chat"),
        ("import { r as c } from './chat.js'\nv1.use('/ask', c)\napp.use('/v1', v1)", "/v1/ask"),
        ("import chat from './chat'\napp.route('/ask', chat)", "/ask"),
        ("import chat from './chat'\napp.register(chat, { prefix: '/ask' })", "/ask"),
    ],
)
def test_a_node_route_is_called_where_its_router_is_mounted(mount, path):
    route = (
        "const { generateText } = require('ai')\n"
        "r.post('/', () => { const { text, all = [] } = req.body; generateText({}) })\n"
        "module.exports = r"
    )
    found = guesses({"server.js": f"{mount}\napp.listen(4000)", "chat.js": route})
    request = f"""{CURL} http://127.0.0.1:4000{path} {JSON} '{{"text": "hi"}}'"""
    assert found[0] == f"{request} <- node server.js"


@pytest.mark.parametrize(
    ("scripts", "build", "skipped"),
    [
        ({"build": "rm -rf dist && tsc && chmod +x dist/*.js"}, "npm run build", []),
        ({"build": "prisma migrate deploy && tsc"}, "tsc", ["prisma migrate deploy"]),
        ({"prebuild": "npm run db", "db": "knex up", "build": "tsup"}, "tsup", ["knex up"]),
        ({"build": "tsc && cp -r dist /var/www"}, "tsc", ["cp -r dist /var/www"]),
        ({"build": "tsc; curl x"}, "tsc", ["curl x"]),
        ({"build": "tsc > /srv/log"}, None, ["tsc"]),
        ({"build": "chmod +x dist/*.js && x"}, "chmod +x dist/*.js", ["x"]),
        ({"build": "cd lib && tsc"}, "npm run build", []),
        ({"build": "(cd lib && npm run build) && tsc && knex up"}, LIB + " && tsc", ["knex up"]),
        ({"b": "cd lib && tsup", "build": "npm run b && tsc && x"}, LIB + " && tsc", ["x"]),
        ({"build": "cd lib && knex up && cd .. && tsc"}, "tsc", ["(cd lib && knex up)"]),
        ({"build": "tsc && cd /srv && rm -r old"}, "tsc", ["(cd /srv && rm -r old)"]),
        ({"build": "tsc && cd .. && rm -r old"}, "tsc", ["(cd .. && rm -r old)"]),
        (
            {"build": "tsc && cd lib && npm ci && npm run build"},
            "tsc",
            ["(cd lib && npm ci)", "(cd lib && npm run build)"],
        ),
    ],
)
def test_a_build_only_compiles(scripts, build, skipped):
    files = {"a.js": NODE_SERVER, "lib/package.json": '{"scripts": {"build": "tsup"}}'}
    [plan] = plans({"package.json": json.dumps({"scripts": scripts}), **files})
    assert (plan.targets[0].build, plan.survey.skipped_steps) == (build, skipped)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("python-http-server", "http://127.0.0.1:18741/v2/mcp <- ledgerd"),
        ("typescript-http-server", "$PORT/rpc/mcp <- SHELF_HTTP_PORT=$PORT node out/main.js"),
        ("fastapi-handoffs", "--app desk.asgi:make_app desk.routes:turn"),
        ("adk-sub-agents", "planner.agent:root_agent"),
        ("langgraph-context", "quoter.graph:graph"),
        ("server-with-settings", "python -m office"),
        ("consumed-server", "python filer.py hi"),
        ("next-route", "route.ts:POST"),
        ("next-mcp-route", "$PORT/api/mcp <- CI=1 next dev"),
        ("low-level-http-server", "$PORT/fx/ <- python -m fxrates --port $PORT"),
        ("hono-http-server", "$PORT/v1/mcp <- node server/build/web.js"),
        ("bun-http-server", "$PORT/tools <- NODE_ENV=production bun --smol src/boot.ts"),
        (
            "fastapi-service-class",
            "app.routers.claims:file_claim",
        ),
        ("langgraph-factory", ":audit_graph"),
        ("langgraph-typescript", "drift-bot-call src/scout/graph.ts:graph"),
        ("node-consumed-server", "tsx src/archivist.ts"),
    ],
)
def test_the_first_guess_for_each_sample_project(name, part):
    assert part in guesses(sample(name))[0]


@pytest.mark.parametrize("name", sorted(path.stem for path in PROJECTS.glob("*.toml")))
def test_files_as_windows_saves_them_give_the_same_plan(name):
    def summary(files):
        return [(plan.survey, settings_of(plan.project)) for plan in plans(files)]

    files = sample(name)
    saved = {file: "\ufeff" + text.replace("\n", "\r\n") for file, text in files.items()}
    assert summary(saved) == summary(files)


@pytest.mark.parametrize("seed", range(6))
def test_source_with_a_piece_cut_out_never_stops_the_search(seed):
    choose = random.Random(seed)
    for path in sorted(PROJECTS.glob("*.toml")):
        files = sample(path.stem)
        for name, text in files.items():
            start = choose.randrange(len(text) + 1)
            files[name] = text[:start] + text[start + choose.randrange(40) :]
        for plan in plans(files):
            assert all(target.source[1] for target in plan.targets)


def test_each_node_route_that_leads_to_an_agent_is_called_whatever_its_name():
    [plan] = plans(sample("express-routes"))
    assert [target.source[1].partition("$PORT")[2] for target in plan.targets[:2]] == [
        f"""/tickets {JSON} '{{"subject": "hi"}}'""",
        f"""/invoices/overdue {JSON} '{{"debtor": "hi", "total": 1}}'""",
    ]
    tickets, invoices = plan.survey.guesses[:2]
    assert invoices.reaches.isdisjoint(tickets.reaches)


def test_a_route_that_shares_only_an_index_file_with_an_agent_is_not_called():
    files = {
        "lib/index.js": "export * from './bot.js'\nexport * from './db.js'",
        "lib/bot.js": AI + "export const sum = () => generateText({ a: `\nB`})",
        "lib/db.js": "export const store = () => 'sum' // not sum",
        "server.js": "import { store, sum } from './lib'\n"
        "app.post('/a', () => store()).post('/b', () => sum())\napp.listen(4000)",
    }
    [guess] = [one for one in guesses(files) if "curl" in one]
    assert "4000/b " in guess


def test_only_the_member_of_a_controller_that_is_an_agent_is_called():
    files = {
        "server.js": "const c=require('./c'); const SUM = '/sums'\n"
        "app.post('/users', c.add)\napp.post(SUM, c.sum)\napp.listen(process.env.SHOP_PORT)",
        "c.js": "exports.add = () => {}\nexports.sum = () => client.responses.create({})",
    }
    [guess] = [one for one in guesses(files) if "curl" in one]
    assert "$PORT/sums " in guess
    assert guess.endswith("<- SHOP_PORT=$PORT node server.js")


def test_a_python_route_whose_agent_is_built_at_start_up():
    source = (
        "from pydantic_ai import Agent\nbot = None\napp = FastAPI()\n"
        "def start():\n  global bot\n  bot = Agent(tools=[])\n"
        "@app.post('/tickets')\ndef ticket(text: str): return bot.run_sync(text)"
    )
    assert guesses({"a.py": source})[0] == "drift-bot-call --app a:app a:ticket"


def test_a_server_that_asks_what_its_client_can_do_is_told_everything():
    [plan] = plans({"a.js": NODE_SERVER + "if (server.getClientCapabilities().roots) add()"})
    assert plan.targets[0].capabilities == ("roots", "sampling", "elicitation")
    assert plans({"a.js": NODE_SERVER})[0].targets[0].capabilities == ()


def test_a_graph_is_tried_before_its_nodes():
    source = """
from langchain_openai import ChatOpenAI
from langgraph.graph import StateGraph
writer = ChatOpenAI()
def write(state): return writer.invoke(state)
builder = StateGraph(dict)
builder.add_node(write)
graph = builder.compile()
"""
    assert guesses({"g.py": source}) == ["drift-bot-call g:graph", "drift-bot-call g:write"]


def agents_in(files):
    return [one.name for one in plans(files)[0].survey.definitions if one.kind == "agent"]


def test_each_prompt_that_one_helper_is_given_is_an_agent():
    source = """
def ask(system, text): return client.messages.create(system=system, messages=[text])
def summarise(text): return ask("You write a short summary of any text.", text)
def translate(text): return ask("You translate any text into French.", text)
"""
    assert agents_in({"a.py": source}) == ["summarise", "translate"]


def test_a_helper_with_a_prompt_of_its_own_is_one_agent():
    source = """
def ask(prompt): return client.messages.create(system="You help.", messages=[prompt])
def summarise(text): return ask("Write a short summary of this text: " + text)
def translate(text): return ask("Translate this text into French: " + text)
"""
    assert agents_in({"a.py": source}) == ["ask"]


def test_what_only_looks_like_an_agent_is_not_counted():
    node = "import https from 'https'\nnew https.Agent({})\nsms.messages.create({ to, body })"
    assert agents_in({"a.mjs": node}) == []


def test_without_a_sandbox_only_handlers_and_the_agent_itself_are_called():
    source = AGENT + "def bill(text): bot.run_sync(text)\ndef on_message(text): bot.run_sync(text)"
    on_message, bill = "drift-bot-call a:on_message", "drift-bot-call a:bill"
    assert guesses({"a.py": source}) == [on_message, bill, CALL_BOT]
    assert guesses({"a.py": source}, contained=False) == [on_message, CALL_BOT]
    purge = {"purge.py": "def old(text): client.responses.create(input=text)"}
    assert (guesses(purge), guesses(purge, contained=False)) == (["drift-bot-call purge:old"], [])


def test_documented_settings_never_keep_an_address_or_a_secret():
    variables = [{"name": "BOARD_TOKEN"}, {"name": "REGION", "default": "eu-west-1"}]
    files = {
        "server.py": SERVER + "os.getenv('WIKI_API_KEY'); os.getenv('COLOUR')",
        "conf.py": "class S(BaseSettings):\n    api_token: str\n    c = dict(env_prefix='crm_')",
        "server.json": json.dumps({"packages": [{"environmentVariables": variables}]}),
        "README.md": '"env": {"SLACK_TOKEN": "xoxb-123", "READ_ONLY": "true", // if you like\n}',
        ".env.example": 'export DB="postgres://me:pw@prod/db" # ours\r\nPORT=1\r\n# CRM_URL=\r\n'
        "PAIRS=1:2",
        ".env": "REAL_TOKEN=real",
    }
    database = {"DB": "postgres://dummy@127.0.0.1:9/dummy", "PAIRS": "1:2"}
    assert settings_of(plans(files)[0].project).documented == [
        {"BOARD_TOKEN": "dummy", "REGION": "eu-west-1"},
        {"SLACK_TOKEN": "xoxb-dummy"},
        database,
        {**database, "CRM_URL": "http://127.0.0.1:9"},
        {"WIKI_API_KEY": "dummy", "CRM_API_TOKEN": "dummy"},
    ]


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("adk-workflow", {"NEWSROOM_MODEL": "gemini-2.5-flash"}),
        ("fastapi-service-class", {"CLAIMS_INSURER": "dummy"}),
        ("node-server-with-settings", {"WMS_SITE": "north", "WMS_MODULES": "stock,picking"}),
    ],
)
def test_settings_whose_values_matter(name, wanted):
    assert wanted.items() <= settings_of(plans(sample(name))[0].project).documented[0].items()


def test_a_workspace_that_is_named_with_braces_is_built_in_order():
    def package(name, **fields):
        return json.dumps({"name": name, "scripts": {"build": "tsc"}, **fields})

    files = {
        "package.json": json.dumps({"workspaces": ["packages/{words,server}"]}),
        "packages/words/package.json": package("words"),
        "packages/server/package.json": package("server", dependencies={"words": "*"}),
        "packages/server/a.js": NODE_SERVER,
    }
    [plan] = plans(files)
    assert plan.targets[0].build == "(cd ../words && npm run build) && npm run build"


@pytest.mark.parametrize(
    ("call", "is_agent"),
    [
        ("model = load().bind_tools(TOOLS)\n  model.invoke(text)", True),
        ("(prompt | ChatOpenAI()).invoke(text)", True),
        ("llm.structured_predict(Plan, text)", True),
        ("writer.ainvoke(text)", True),
        ("retriever.invoke(text)", False),
        ("app = builder.compile()\n  app.invoke(text)", False),
    ],
)
def test_which_langchain_calls_are_agents(call, is_agent):
    source = f"import langchain_core\ndef step(text):\n  {call}"
    assert agents_in({"a.py": source}) == (["step"] if is_agent else [])


def test_a_placeholder_for_a_model_becomes_one_of_the_projects_provider():
    files = {"a.py": "from google.adk import Agent", ".env.example": "AGENT_MODEL=YOUR_MODEL"}
    [documented] = settings_of(plans(files)[0].project).documented
    assert documented == {"AGENT_MODEL": "gemini-2.5-flash"}


def test_one_agent_that_is_built_in_two_ways_counts_once():
    source = """
from strands import Agent
def make():
    try: bot = Agent(system_prompt=PROMPT, session_manager=Memory())
    except OSError: bot = Agent(system_prompt=PROMPT)
    other = Agent(system_prompt=OTHER)
"""
    assert agents_in({"a.py": source}) == ["make", "make"]
