"""Each Node package manager for real, on tiny packages from a registry on loopback."""

import contextlib
import fcntl
import json
import os
import subprocess
from unittest import mock

import pytest

from drift_bot.core.cache import key
from drift_bot.core.config.selection import Selection
from drift_bot.ecosystems.node import runtime
from drift_bot.editors.edit import Edit
from drift_bot.measure.install import install
from drift_bot.measure.plans import config_at
from drift_bot.measure.workbench import Plan, workbench
from drift_bot.render.sampling import sample_once
from tests.ecosystems.trees import relock, run, versions
from tests.support.github_spec import DOWNLOADS
from tests.support.npm import npm_registry
from tests.support.optional import missing, need_program
from tests.support.repos import Repo
from tests.support.revisions import revision

pytestmark = pytest.mark.registry  # the package managers themselves come from npm

SOURCE = """
const fs = require("node:fs");
if (!fs.existsSync("script-ran")) throw new Error("the project's install script did not run");
if (fs.existsSync(require.resolve("kit") + ".ran")) throw new Error("a package's script ran");
// A file with a second link is shared with the package manager's store.
if (fs.statSync(require.resolve("kit")).nlink > 1) throw new Error("linked to a shared store");
require("bystander");
const id = { type: "string", title: [require("kit").word, require("frame").words].join() };
const input_schema = { type: "object", properties: { id } };
console.log(JSON.stringify([{ name: "get", input_schema }]));
"""
# For each: the package to fetch, and the command that writes a lock.
MANAGERS = {
    "npm": (None, "npm install --package-lock-only"),
    "pnpm 10": ("pnpm@10.34.10", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "pnpm 11": ("pnpm@11.29.1", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "pnpm 12": ("pnpm@12.30.1", "pnpm install --lockfile-only --no-frozen-lockfile"),
    "yarn 1": ("yarn@1.22.22", "yarn install --ignore-scripts"),
    "yarn 4": ("@yarnpkg/cli-dist@4.19.0", "yarn install --no-immutable --mode=update-lockfile"),
    "bun": ("bun@1.5.0", "bun install --lockfile-only"),
}
COMPILED = {"pnpm-12": "@pnpm/exe.*/pnpm", "bun": "@oven/*/bin/bun"}
BUILD = "cp source.js built.js"
NEW = {"kit": "1.2.0", "deep": "1.2.0", "bystander": "1.2.0"}


@pytest.fixture(scope="module")
def registry():
    need_program("npm")
    with npm_registry() as registry:
        for version, word in (("1.0.0", "old"), ("1.1.0", "old"), ("1.2.0", "new")):
            for name in ("kit", "deep", "bystander"):
                scripts = {"postinstall": "touch index.js.ran"}
                registry.publish(name, version, f"exports.word = '{word}'", scripts=scripts)
        registry.publish("deep", "2.0.0", "exports.word = 'other'")
        words = "exports.words = [require('kit').word, require('deep').word]"
        registry.publish("frame", "1.0.0", words, dependencies={"kit": "^1", "deep": "^1"})
        major = "if (require('deep').word != 'other') throw new Error('forced out of its range')"
        registry.publish("modern", "1.0.0", major, dependencies={"deep": "^2"})
        yield registry


@pytest.fixture(scope="module")
def programs():
    """For each package manager, a folder with its program. All workers and later runs share it."""
    wanted = {name.replace(" ", "-"): package for name, (package, _) in MANAGERS.items() if package}
    home = DOWNLOADS / f"managers-{key(wanted)[:12]}"
    home.mkdir(parents=True, exist_ok=True)
    with (home / "claim").open("w") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        if not (home / "fetched").exists():
            aliases = [f"{alias}@npm:{package}" for alias, package in wanted.items()]
            options = ["--prefer-offline", "--ignore-scripts", "--no-bin-links", "--no-audit"]
            subprocess.run(["npm", "install", *options, "--prefix", home, *aliases], check=True)
            for alias in wanted:
                link_program(home, alias)
            (home / "fetched").touch()
    return lambda manager: home / manager.replace(" ", "-")


def link_program(home, alias):
    name, modules = alias.partition("-")[0], home / "node_modules"
    if alias in COMPILED:
        program = min(modules.glob(COMPILED[alias]))
    else:
        manifest = json.loads((modules / alias / "package.json").read_text())
        program = modules / alias / manifest["bin"][name]
    program.chmod(0o755)
    (home / alias).mkdir(exist_ok=True)
    (home / alias / name).symlink_to(program)


class Workspace(Repo):
    def __init__(self, tmp_path, registry, programs, manager, member="packages/server"):
        super().__init__(tmp_path / "repo")
        package, self._lock = MANAGERS[manager]
        self.member = member
        folders = [programs(manager)] if package else []
        if manager == "pnpm 11":
            folders.append(newer_node())
        self.env = {
            "PATH": os.pathsep.join([*map(str, folders), os.environ["PATH"]]),
            "NODE_EXTRA_CA_CERTS": "",  # slow to read, and the registry is plain HTTP
            "YARN_ENABLE_TELEMETRY": "0",
            "YARN_NODE_LINKER": "node-modules",
            "YARN_ENABLE_IMMUTABLE_INSTALLS": "false",
            # These remember a registry by its address, which other runs have used too.
            "XDG_CACHE_HOME": str(tmp_path / "cache"),
            "YARN_GLOBAL_FOLDER": str(tmp_path / "yarn"),
            "BUN_INSTALL_CACHE_DIR": str(tmp_path / "bun"),
        }
        self._runtime = "bun" if manager == "bun" else "node"
        settings = registry.settings()
        settings[".npmrc"] += f"cache={tmp_path / 'npm'}\nlogs-max=99\n"
        # Only the installs of these tests have the token.
        settings[".npmrc"] += "//elsewhere.test/:_authToken=${PRIVATE_TOKEN}\n"
        settings[".yarnrc.yml"] += "npmScopes: {private: {npmAuthToken: '${PRIVATE_TOKEN}'}}\n"
        files = {
            **settings,
            "drift-bot.toml": self.config(build=BUILD),
            ".gitignore": "node_modules\n.yarn\nscript-ran\n",
            "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
            f"{member}/source.js": SOURCE,
        }
        if manager.startswith("pnpm") and member != ".":
            files["pnpm-workspace.yaml"] = (
                "packages:\n  - packages/*\noverrides:\n  unused: 1.0.0\n"
            )
        self.write(files)

    def config(self, build):
        keys = {"path": self.member, "build": build, "command": f"{self._runtime} built.js"}
        return "[targets.server]\n" + "".join(f'{name} = "{keys[name]}"\n' for name in keys)

    def require(self, lock=True, **ranges):
        manifest = {
            "name": "server",
            "version": "1.0.0",
            "scripts": {"postinstall": "touch script-ran", "build": BUILD},
            "dependencies": {"frame": "1.0.0", **ranges},
        }
        self.write({f"{self.member}/package.json": json.dumps(manifest)})
        return self.lock() if lock else self.commit()

    def lock(self):
        self.shell(self._lock)
        return self.commit()

    def update_everything(self):
        """From a lock with the oldest of each package, to one with the newest."""
        self.require(kit="1.0.0", bystander="1.0.0", deep="1.0.0")
        for lock in [*self.path.glob("*lock*"), *self.path.glob("**/node_modules")]:
            subprocess.run(["rm", "-rf", lock], check=True)
        self.require(kit="^1", bystander="^1")

    def shell(self, command):
        env = {**os.environ, **self.env, "PRIVATE_TOKEN": "made-up"}
        return subprocess.check_output(command, shell=True, cwd=self.path, env=env, text=True)

    @contextlib.contextmanager
    def installed(self, reviewed=False, **env):
        with mock.patch.dict(os.environ, self.env | env), workbench(self.path) as bench:
            commit, config = config_at(bench.repository, "HEAD", Selection())
            yield install(bench, Plan.of(commit, config.targets["server"]), reviewed=reviewed)

    def built(self):
        """The versions in a tree that the package manager's own `run` built, and that works."""
        self.commit({"drift-bot.toml": self.config(build=f"{self._lock.split()[0]} run build")})
        with self.installed() as installed:
            installed.build()
            assert sample_once(installed.tree, installed.context.target).blocks[""].block.tools
            found = installed.inventory()
        assert (found.locked, found.unmet) == (True, ())
        return versions(found)

    def relock(self, edits=(), others="stay"):
        with mock.patch.dict(os.environ, self.env):
            written = relock(self, edits, others, path=self.member)
        self.commit()
        return "".join(written)

    def check(self, *arguments, env=None):
        return super().check(*arguments, env={**self.env, **(env or {})})


def newer_node():
    found = runtime.find(revision({"package.json": '{"engines": {"node": ">=22.13"}}'}), ".")
    return missing("Node 22.13 or later is not installed") if found.gap else found.path.parent


@pytest.fixture
def workspace(tmp_path, registry, programs):
    return lambda manager, **options: Workspace(tmp_path, registry, programs, manager, **options)


def moves(target):
    return {change["name"]: change["head"] for change in target["packages"]}


@pytest.mark.parametrize("manager", ["npm", "pnpm 12", "bun"])  # hoisted, and two linked layouts
def test_a_grouped_update_in_a_workspace_is_blamed(tmp_path, workspace, manager):
    repo = workspace(manager)
    repo.update_everything()
    target = repo.check().target
    assert target["verdict"] == "cosmetic", target["failures"]
    assert target["divergence"]["pointer"] == "/0/input_schema/properties/id/title"
    assert moves(target) == NEW
    assert (target["culprits"], target["blame"]["innocent"]) == (["deep", "kit"], 1)
    # npm logs each of its runs. Every mix starts from what base's `npm ci` left, and so
    # does head if base is done first.
    clean_installs = [
        log for log in tmp_path.glob("npm/_logs/*") if "title npm ci" in log.read_text()
    ]
    assert len(clean_installs) in ((1, 2) if manager == "npm" else (0,))
    assert target["blame"]["hold"] == "drift-bot hold deep kit"


@pytest.mark.parametrize("manager", ["pnpm 11", "yarn 1"])  # tests/hold has pnpm 10 and Yarn 4
def test_an_install_builds_without_its_token(workspace, manager):
    repo = workspace(manager)
    repo.require(kit="^1", bystander="^1")
    assert repo.built() == {**NEW, "frame": "1.0.0"}


@pytest.mark.parametrize("manager", ["pnpm 12", "yarn 1", "yarn 4"])
def test_the_installer_says_what_a_lock_is_behind_on(workspace, manager):
    repo = workspace(manager)
    repo.require(kit="1.0.0", bystander="1.0.0")
    repo.require(kit="1.0.0", bystander="1.1.0", lock=False)
    with repo.installed() as installed:
        assert installed.inventory().unmet == ("bystander@1.1.0",)


def test_a_stale_lock_is_an_error_when_new_and_a_note_after_that(workspace):
    repo = workspace("bun")
    repo.require(kit="1.0.0", bystander="1.0.0")
    repo.require(kit="1.0.0", bystander="1.1.0", lock=False)
    stale = repo.check().target
    assert stale["verdict"] == "error"
    assert "bystander@1.1.0" in stale["failures"][0]["message"]
    repo.commit({"packages/server/source.js": SOURCE + "// edited"})
    later = repo.check().target
    assert (later["verdict"], "already asked" in later["notes"][0]) == ("clean", True)


def test_forecast_finds_the_first_release_that_drifts(workspace):
    repo = workspace("bun")
    repo.require(kit="1.0.0", bystander="1.0.0")
    target = run(repo, "forecast", "kit@<=1.2.0", "--format", "json", env=repo.env).target
    [bisection] = target["forecast"]["bisections"]
    assert (bisection["newest_safe"], bisection["first_drifting"]) == ("1.1.0", "1.2.0")
    assert target["blame"]["culprits"][0]["bound"] == "<1.2.0"
    assert repo.git("status", "--porcelain") == ""


def test_an_upgrade_of_a_transitive_package_and_then_of_everything(workspace):
    repo = workspace("pnpm 12")
    repo.require(kit="1.0.0", bystander="1.0.0")
    assert "deep: 1.1.0" in repo.relock([Edit("deep", "1.1.0")])
    assert repo.built() == {"frame": "1.0.0", "kit": "1.0.0", "deep": "1.1.0", "bystander": "1.0.0"}
    assert "bystander@1.2.0" in repo.relock(others="latest")


def test_bun_is_fetched_in_the_version_that_the_project_names(workspace):
    repo = workspace("bun")
    version = subprocess.check_output("bun --version", shell=True, env=repo.env, text=True).strip()
    repo.write({".bun-version": version})
    repo.require(kit="1.0.0", bystander="1.0.0")
    repo.env["PATH"] = os.environ["PATH"]
    del repo.env["NODE_EXTRA_CA_CERTS"]
    with repo.installed() as installed:
        assert installed.inventory().runtime == f"bun {version}"
        ran = subprocess.run(
            "bunx --version", shell=True, env=installed.tree.env, capture_output=True
        )
        assert ran.stdout.decode().strip() == version


def test_a_change_of_node_is_measured_and_blamed(workspace):
    repo = workspace("pnpm 12")
    newer = newer_node()
    own, other = (
        subprocess.check_output([program, "--print", "process.versions.node"], text=True).strip()
        for program in ("node", newer / "node")
    )
    if own == other:
        pytest.skip("only one Node is installed")
    source = SOURCE.replace("title: [", "title: [process.version, ")
    repo.write({".nvmrc": own, "packages/server/source.js": source})
    repo.require(kit="1.0.0", bystander="1.0.0")
    repo.write({".nvmrc": other})
    repo.require(kit="1.0.0", bystander="1.1.0")
    target = repo.check().target
    assert (target["head"]["runtime"], target["culprits"]) == (f"node {other}", ["node"])


def test_npm_starts_from_bases_packages_and_still_obeys_the_lock(workspace):
    repo = workspace("npm", member=".")
    repo.require(kit="1.0.0", bystander="1.0.0")
    with repo.installed(reviewed=True):
        pass
    # For the same lock there is nothing to ask npm, which would fail with this setting.
    with repo.installed(NODE_OPTIONS="--no-such-option") as installed:
        assert installed.inventory().label("kit") == "1.0.0"
    repo.require(kit="1.1.0")
    with repo.installed() as installed:
        found = installed.inventory()
        assert (found.label("kit"), found.label("bystander"), found.unmet) == ("1.1.0", None, ())
    repo.require(kit="1.2.0", lock=False)
    with repo.installed() as installed:
        assert installed.inventory().unmet == ("kit@1.2.0",)
