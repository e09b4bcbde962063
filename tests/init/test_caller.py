"""`drift-bot-call`, on real frameworks."""

import pytest

from drift_bot.core.errors import Broken
from tests.render.trees import render, render_all
from tests.support.optional import need_sandbox

pytestmark = pytest.mark.registry

CONTEXT = """
from dataclasses import dataclass
from typing import Literal
@dataclass
class Visit:
    office: Literal["Oslo", "Lima"]
@dataclass
class Context(Visit):
    floor: int
"""
PYTHON = {
    "a:bot": """
from agents import Agent
bot = Agent[Context](name="a", instructions=lambda run, _: f"In {run.context.office}.")
""",
    "a:make": """
from langgraph.graph import MessagesState, StateGraph
from langchain_openai import ChatOpenAI
def ask(state, runtime):
    runtime.store.get(("users",), "1")
    ChatOpenAI().invoke([("system", f"In {runtime.context.office}."), *state["messages"]])
def make(config):
    return StateGraph(MessagesState, Context).add_node(ask).add_edge("__start__", "ask")
""",
    "a:node": """
from langgraph.graph import MessagesState
from langchain_openai import ChatOpenAI
def node(state: MessagesState):
    ChatOpenAI().invoke(f"In Oslo. {state['messages'][-1].content}")
""",
    """--app a:app a:chat '{"city": "Oslo"}'""": """
from contextlib import asynccontextmanager
from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import StreamingResponse
from openai import OpenAI
from pydantic import BaseModel, Field
class Question(BaseModel):
    city: str
    text: str = Field(min_length=5)
def logged_in(): raise HTTPException(401)
@asynccontextmanager
async def lifespan(app):
    app.state.client = OpenAI()
    yield
app = FastAPI(lifespan=lifespan)
@app.post("/chat")
async def chat(question: Question, request: Request, user: Context = Depends(logged_in)):
    def lines():
        system = f"In {question.city}. Floor {user.floor}."
        request.app.state.client.responses.create(model="m", instructions=system, input="hi")
        yield ""
    return StreamingResponse(lines())
""",
    """a:root '{"office": "Oslo"}'""": """
from google.adk import Agent
root = Agent(name="a", model="gemini-2.5-flash", instruction="In {office}.")
""",
    "a:make_node": """
from langchain_openai import ChatOpenAI
def main():
    make_node(ChatOpenAI(model="gpt-4.1"))
def make_node(llm):
    return lambda state: llm.invoke([("system", "In Oslo."), *state["messages"]])
""",
    "a:TEAM": """
from agents import Agent
TEAM = {place: Agent(place, instructions=f"In {place}.") for place in ("Oslo", "the stars")}
""",
    "a:Bot.on_message": """
from openai import AsyncOpenAI
class Bot:
    def __init__(self, client: AsyncOpenAI, context: Context):
        self.client, self.system = client, f"In {context.office}."
    async def on_message(self, message):
        if message.author.bot or self not in message.mentions:
            return
        async with message.channel.typing():
            ask = self.client.responses.create
            await ask(model="m", instructions=self.system, input=message.content)
        await message.reply("done")
while True:
    input()
""",
}
NODE = {
    """a.ts:ask '{"city": "Oslo"}'""": """
import { openai } from "@ai-sdk/openai";
import { streamText } from "ai";
function ask({ city, query, tries = 2 }: any, log: any) {
  log.info("asking").done();
  return streamText({ model: openai("gpt-x"), system: `In ${city}.`, prompt: query.repeat(tries) });
}
""",
    "a.ts:documents": """
const documents = { create: ({ title }: any, log: any) => ask({ city: "Lima", query: title }, log) }
""",
    "a.ts:team.front": """
import { Agent } from "@openai/agents";
export const team = new Map([["front", new Agent({ name: "a", instructions: "Front desk." })]]);
""",
}


def test_python(tmp_path, sdk_python):
    """They share one process, since importing the frameworks takes longest."""
    files, names = {}, []
    for letter, (arguments, source) in zip("abcdefgh", PYTHON.items(), strict=False):
        files[f"{letter}.py"] = CONTEXT + source.replace("In ", f"Agent {letter} is in ")
        names.append(arguments.replace("a:", f"{letter}:"))
    command = f"drift-bot-call {' '.join(names)}"
    rendered = render_all(tmp_path, "capture", command, files, python=sdk_python)
    sent = " ".join(sample.document for sample in rendered.samples.values())
    for file in files:
        assert f"Agent {file[0]} is in Oslo." in sent
    assert "is in the stars." in sent


def test_node(tmp_path, node_modules):
    (tmp_path / "node_modules").symlink_to(node_modules)
    files = {"a.ts": "".join(NODE.values())}
    rendered = render_all(tmp_path, "capture", f"drift-bot-call {' '.join(NODE)}", files)
    sent = " ".join(sample.document for sample in rendered.samples.values())
    assert "In Oslo." in sent
    assert "In Lima." in sent
    assert "Front desk." in sent


@pytest.mark.parametrize("file", ["a.mjs", "a.cjs"])
def test_a_stub_in_node_replaces_a_package_and_a_file(tmp_path, file):
    imports = 'import { Pool } from "pg"; import db from "./db.cjs";'
    if file == "a.cjs":
        imports = 'const { Pool } = require("pg"), db = require("./db.cjs");'
    source = """
async function ask(question) {
  const content = `${await new Pool().query()} ${db.user().name} ${question}`;
  const body = JSON.stringify({ model: "m", messages: [{ role: "user", content }] });
  await fetch("https://api.openai.com/v1/chat/completions", { method: "POST", body });
}"""
    need_sandbox()
    files = {file: imports + source, "db.cjs": "throw new Error('no database')"}
    command = f"drift-bot-call --stub pg --stub db.cjs {file}:ask"
    assert "hi hi hi" in render(tmp_path, "capture", command, files).document


def test_a_module_that_no_longer_loads_is_broken(tmp_path):
    with pytest.raises(Broken) as caught:
        render(tmp_path, "capture", "drift-bot-call a:f", {"a.py": "def f(): ...\nimport gone"})
    assert "No module named 'gone'" in caught.value.output
