"""Workspaces of each Node package manager, locked for real, with real releases of zod."""

import json
import os
import subprocess

import pytest

from tests.support.optional import need_program
from tests.support.repos import Repo

pytestmark = pytest.mark.registry

CONFIG = """
[targets.server]
path = "packages/server"
build = "node -e \\"require('fs').copyFileSync('source.mjs', 'built.mjs')\\""
command = "node built.mjs"
"""
SOURCE = """
import fs from "node:fs";
import { z } from "zod";
import "ms";
if (fs.existsSync("script-ran")) throw new Error("an install script ran");
const schema = z.object({ id: z.string().describe("The id.") });
console.log(JSON.stringify([{ name: "get", input_schema: z.toJSONSchema(schema) }]));
"""
MANAGERS = {
    "npm": ("npm", "npm install --package-lock-only --ignore-scripts"),
    "pnpm": ("pnpm@10", "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts"),
    "yarn 1": ("yarn@1", "yarn install --ignore-scripts"),
    "yarn 4": ("@yarnpkg/cli-dist@4", "yarn install --no-immutable --mode=update-lockfile"),
}


class Workspace(Repo):
    def __init__(self, tmp_path, manager):
        need_program("npm")
        super().__init__(tmp_path / "repo")
        package, self._lock = MANAGERS[manager]
        tools = tmp_path / "tools"
        if package != "npm":
            subprocess.run(
                ["npm", "install", "--prefer-offline", "--prefix", tools, package], check=True
            )
        path = f"{tools}/node_modules/.bin{os.pathsep}{os.environ['PATH']}"
        self.env = {"PATH": path, "YARN_ENABLE_TELEMETRY": "0"}
        self.write(
            {
                "drift-bot.toml": CONFIG,
                ".gitignore": "node_modules\n.yarn\n.pnp.*\n",
                "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
                "packages/server/source.mjs": SOURCE,
                **(
                    {"pnpm-workspace.yaml": "packages:\n  - packages/*\n"}
                    if manager == "pnpm"
                    else {}
                ),
            }
        )

    def require(self, zod, ms, lock=True):
        manifest = {
            "name": "server",
            "version": "1.0.0",
            "scripts": {"postinstall": "touch script-ran"},
            "dependencies": {"zod": zod, "ms": ms},
        }
        self.write({"packages/server/package.json": json.dumps(manifest)})
        if lock:
            subprocess.run(
                self._lock, shell=True, cwd=self.path, env={**os.environ, **self.env}, check=True
            )
        self.commit()


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_grouped_update_in_a_workspace(tmp_path, manager):
    repo = Workspace(tmp_path, manager)
    repo.require("4.2.1", "2.1.2")
    repo.require("4.3.0", "2.1.3")
    # Blame grafts into two layouts, hoisted and linked. Yarn's is npm's.
    blames = "yarn" not in manager
    target = repo.check(*([] if blames else ["--no-blame"])).target
    assert target["verdict"] == "cosmetic", target["failures"]
    assert target["divergence"]["pointer"] == "/0/input_schema/properties/id/type"
    assert [package["name"] for package in target["packages"]] == ["ms", "zod"]
    if blames:
        assert (target["culprits"], target["blame"]["innocent"]) == (["zod"], 1)
        assert target["blame"]["hold"].endswith("--save-exact zod@4.2.1")

    repo.require("4.2.1", "2.1.3", lock=False)
    stale = repo.check(env=repo.env).target
    # Yarn 1 does not check a member's manifest against the lock. It installs what that asks for.
    assert stale["verdict"] == ("cosmetic" if manager == "yarn 1" else "error"), stale["failures"]


def test_forecast_finds_the_first_release_that_drifts(tmp_path):
    repo = Workspace(tmp_path, "npm")
    repo.require("4.2.0", "2.1.3")
    target = repo.run("forecast", "zod@<=4.3.0", "--format", "json").target
    [bisection] = target["forecast"]["bisections"]
    assert (bisection["newest_safe"], bisection["first_drifting"]) == ("4.2.1", "4.3.0")
    assert repo.git("status", "--porcelain") == ""
