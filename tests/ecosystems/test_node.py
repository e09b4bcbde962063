"""Each Node package manager for real, on tiny packages from a registry on loopback."""

import json
import os
import subprocess

import pytest

from drift_bot.ecosystems.node import runtime
from tests.support.npm import npm_registry
from tests.support.optional import missing, need_program
from tests.support.repos import Repo
from tests.support.revisions import revision

pytestmark = pytest.mark.registry  # the package managers themselves come from npm

SOURCE = """
const fs = require("node:fs");
if (fs.existsSync("script-ran")) throw new Error("an install script ran");
// A file with a second link is shared with the package manager's store.
if (fs.statSync(require.resolve("kit")).nlink > 1) throw new Error("linked to a shared store");
require("bystander");
const id = { type: "string", title: [require("kit").word, require("frame").words].join() };
console.log(JSON.stringify([{ name: "get", input_schema: { type: "object", properties: { id } } }]));
"""
# For each: the package to fetch, and the command that writes a lock.
MANAGERS = {
    "npm": (None, "npm install --package-lock-only"),
    "pnpm 10": ("pnpm@10", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "pnpm 11": ("pnpm@11", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "pnpm 12": ("pnpm@12", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "yarn 1": ("yarn@1", "yarn install --ignore-scripts"),
    "yarn 4": ("@yarnpkg/cli-dist@4", "yarn install --no-immutable --mode=update-lockfile"),
    "bun": ("bun@1", "bun install --lockfile-only"),
}
NEW = {"kit": "1.2.0", "deep": "1.2.0", "bystander": "1.2.0"}


@pytest.fixture(scope="module")
def registry():
    need_program("npm")
    with npm_registry() as registry:
        for version, word in (("1.0.0", "old"), ("1.1.0", "old"), ("1.2.0", "new")):
            for name in ("kit", "deep", "bystander"):
                registry.publish(name, version, f"exports.word = '{word}'")
        registry.publish("deep", "2.0.0", "exports.word = 'other'")
        words = "exports.words = [require('kit').word, require('deep').word]"
        registry.publish("frame", "1.0.0", words, dependencies={"kit": "^1", "deep": "^1"})
        major = "if (require('deep').word != 'other') throw new Error('forced out of its range')"
        registry.publish("modern", "1.0.0", major, dependencies={"deep": "^2"})
        yield registry


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder that holds a package manager's program, fetched once."""
    home = tmp_path_factory.mktemp("managers")

    def folder(package):
        prefix = home / package.replace("/", "-")
        if not prefix.exists():
            install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--prefix"]
            subprocess.run([*install, prefix, package], check=True)
        modules = prefix / "node_modules"
        compiled = [*modules.glob("@pnpm/exe.*"), *sorted(modules.glob("@oven/*/bin"))]
        return compiled[0] if compiled else modules / ".bin"

    return folder


class Workspace(Repo):
    def __init__(self, tmp_path, registry, programs, manager, member="packages/server"):
        super().__init__(tmp_path / "repo")
        package, self._lock = MANAGERS[manager]
        self.member = member
        folders = [programs(package)] if package else []
        if manager == "pnpm 11":
            folders.append(newer_node())
        self.env = {
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "YARN_ENABLE_TELEMETRY": "0",
            "YARN_NODE_LINKER": "node-modules",
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
            # These remember a registry by its host, and each run of the tests has another port.
            "YARN_GLOBAL_FOLDER": str(tmp_path / "yarn"),
            "BUN_INSTALL_CACHE_DIR": str(tmp_path / "bun"),
        }
        run = "bun" if manager == "bun" else "node"
        files = {
            **registry.settings(),
            "drift-bot.toml": f'[targets.server]\npath = "{member}"\nbuild = "cp source.js built.js"'
            f'\ncommand = "{run} built.js"\n',
            ".gitignore": "node_modules\n.yarn\nscript-ran\n",
            "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
            f"{member}/source.js": SOURCE,
        }
        if manager.startswith("pnpm"):
            files["pnpm-workspace.yaml"] = (
                "packages:\n  - packages/*\noverrides:\n  unused: 1.0.0\n"
            )
        self.write(files)

    def require(self, lock=True, **versions):
        manifest = {
            "name": "server",
            "version": "1.0.0",
            "scripts": {"postinstall": "touch script-ran"},
            "dependencies": {"frame": "1.0.0", **versions},
        }
        self.write({f"{self.member}/package.json": json.dumps(manifest)})
        if lock:
            self.shell(self._lock)
        return self.commit()

    def update_everything(self):
        """From a lock with the oldest of each package, to one with the newest."""
        base = self.require(kit="1.0.0", bystander="1.0.0", deep="1.0.0")
        for lock in [*self.path.glob("*lock*"), *self.path.glob("**/node_modules")]:
            subprocess.run(["rm", "-rf", lock], check=True)
        self.require(kit="^1", bystander="^1")
        return base

    def shell(self, command, **env):
        env = {**os.environ, **self.env, **env}
        subprocess.run(command, shell=True, cwd=self.path, env=env, check=True)

    def check(self, *arguments, env=None):
        return super().check(*arguments, env={**self.env, **(env or {})})


def newer_node():
    found = runtime.find(revision({"package.json": '{"engines": {"node": ">=22.13"}}'}), ".")
    return missing("Node 22.13 or later is not installed") if found.gap else found.program.parent


@pytest.fixture
def workspace(tmp_path, registry, programs):
    return lambda manager, **options: Workspace(tmp_path, registry, programs, manager, **options)


def moves(target):
    return {change["name"]: change["head"] for change in target["packages"]}


@pytest.mark.parametrize("manager", MANAGERS)
def test_a_grouped_update_in_a_workspace_and_its_hold(workspace, manager):
    repo = workspace(manager)
    base = repo.update_everything()
    target = repo.check().target
    assert target["verdict"] == "cosmetic", target["failures"]
    assert target["divergence"]["pointer"] == "/0/input_schema/properties/id/title"
    assert moves(target) == NEW
    assert (target["culprits"], target["blame"]["innocent"]) == (["deep", "kit"], 1)

    repo.shell(target["blame"]["hold"])
    repo.commit()
    held = repo.check("--base", base).target
    assert (held["verdict"], moves(held)) == ("clean", {"bystander": "1.2.0"}), held["failures"]
