"""Go and Cargo with their real toolchains, on modules and crates that never leave this machine."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import zipfile

import pytest

from drift_bot.ecosystems import go
from drift_bot.ecosystems.locks import choose
from drift_bot.measure.workbench import Plan
from tests.ecosystems.trees import inventory, run
from tests.support.optional import need_program
from tests.support.repos import Repo
from tests.support.revisions import revision, target

VERSIONS = {"1.0.0": "old", "1.1.0": "old", "1.2.0": "new"}
TOOLS = '[{"name": "t", "input_schema": {"type": "object", "title": "WORD"}}]'
BEFORE, AFTER = TOOLS.split("WORD")


class Project(Repo):
    env = None

    def shell(self, command):
        subprocess.run(command, shell=True, cwd=self.path, env=os.environ | self.env, check=True)

    def check(self, *arguments):
        return super().check(*arguments, env=self.env).target


def publish_module(proxy, name, version, word, requires=""):
    """https://go.dev/ref/mod#goproxy-protocol"""
    folder = proxy / "example.test" / name / "@v"
    folder.mkdir(parents=True, exist_ok=True)
    declared = f"module example.test/{name}\n\ngo 1.21\n{requires}"
    source = f"// {BEFORE}{word}{AFTER}\npackage {name}\n"
    (folder / f"v{version}.mod").write_text(declared)
    (folder / f"v{version}.info").write_text(json.dumps({"Version": f"v{version}"}))
    with zipfile.ZipFile(folder / f"v{version}.zip", "w") as archive:
        archive.writestr(f"example.test/{name}@v{version}/go.mod", declared)
        archive.writestr(f"example.test/{name}@v{version}/{name}.go", source)
    with (folder / "list").open("a") as listing:
        listing.write(f"v{version}\n")


@pytest.mark.slow
def test_go_modules_are_listed_suspected_and_forecast(tmp_path):
    need_program("go")
    for version, word in VERSIONS.items():
        for name in ("kit", "other"):
            publish_module(tmp_path / "proxy", name, version, word)
    repo = Project(tmp_path / "repo")
    repo.env = {
        "GOPROXY": (tmp_path / "proxy").as_uri(),
        "GOMODCACHE": str(tmp_path / "modules"),
        "GOSUMDB": "off",
        "GOFLAGS": "-modcacherw",
        "GOTOOLCHAIN": "local",
    }
    # A program would need Go's runtime, which takes half a minute to compile. So the project is a
    # library, and the tools are the comment at the top of the module that it was built with.
    repo.write(
        {
            "drift-bot.toml": '[targets.server]\npath = "server"\nbuild = "go build ."\n'
            "command = \"go list -f '{{.Doc}}' example.test/kit\"\n",
            "server/go.mod": "module server\n\ngo 1.21\n",
            "server/server.go": 'package server\n\nimport _ "example.test/kit"\n'
            'import _ "example.test/other"\n',
        }
    )
    repo.shell(
        "cd server && go get example.test/kit@v1.0.0 example.test/other@v1.0.0 && go mod tidy"
    )
    base = repo.commit()
    repo.shell("cd server && go get -u ./... && go mod tidy")
    repo.commit()

    found = repo.check()
    assert (found["verdict"], found["cause"]) == ("cosmetic", "dependencies"), found["failures"]
    assert found["head"]["runtime"].startswith("go 1.")
    assert [(one["base"], one["head"]) for one in found["packages"]] == [("v1.0.0", "v1.2.0")] * 2
    assert found["blame"]["suspects"] == ["example.test/kit", "example.test/other"]
    repo.git("reset", "--hard", base)

    ahead = run(repo, "forecast", "example.test/kit", "--format", "json", env=repo.env).target
    assert [(one["name"], one["bound"]) for one in ahead["blame"]["culprits"]] == [
        ("example.test/kit", "<v1.2.0")
    ]


def publish_crate(registry, name, version, word, needs=None):
    """https://doc.rust-lang.org/cargo/reference/source-replacement.html#local-registry-sources"""
    declared = f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n'
    declared += f'[dependencies]\n{needs} = "{version}"\n' if needs else ""
    files = {"Cargo.toml": declared, "src/lib.rs": f'pub const WORD: &str = "{word}";'}
    index = registry / "index" / name[:2] / name[2:4] / name
    index.parent.mkdir(parents=True, exist_ok=True)
    packed = registry / f"{name}-{version}.crate"
    with tarfile.open(packed, "w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    need = {"name": needs, "req": version, "features": [], "optional": False}
    entry = {
        "name": name,
        "vers": version,
        "deps": [{**need, "default_features": True}] if needs else [],
        "features": {},
        "cksum": hashlib.sha256(packed.read_bytes()).hexdigest(),
    }
    with index.open("a") as listing:
        listing.write(json.dumps(entry) + "\n")


@pytest.mark.slow
def test_crates_of_a_workspace_are_listed_and_suspected(tmp_path):
    need_program("cargo")
    for version, word in VERSIONS.items():
        publish_crate(tmp_path / "registry", "maker", version, word, needs="deep")
        publish_crate(tmp_path / "registry", "deep", version, word)
    # Only the user's own settings know of the registry, and the build does not get those.
    (tmp_path / "cargo").mkdir()
    (tmp_path / "cargo/config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "local"\n[source.local]\n'
        f'local-registry = "{tmp_path / "registry"}"\n'
    )
    repo = Project(tmp_path / "repo")
    repo.env = {"CARGO_HOME": str(tmp_path / "cargo"), "CARGO_NET_OFFLINE": "true"}
    member = '[package]\nname = "server"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
    repo.write(
        {
            "drift-bot.toml": '[targets.server]\npath = "crates/server"\n'
            'build = "cargo build --offline"\ncommand = "../../target/debug/server"\n',
            "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n',
            "crates/server/Cargo.toml": member + 'maker = "1.0.0"\n',
            "crates/server/src/main.rs": "fn main() { print!("
            f'"{{}}{{}}{{}}", r#"{BEFORE}"#, maker::WORD, r#"{AFTER}"#) }}',
        }
    )
    repo.shell("cargo update && for one in maker deep; do cargo update $one --precise 1.0.0; done")
    base = repo.commit()
    repo.commit({"crates/server/Cargo.toml": member + 'maker = "1.2.0"\n'})
    stale = repo.check("--no-blame")
    assert (stale["verdict"], "maker 1.2.0" in stale["failures"][0]["message"]) == ("error", True)

    repo.shell("cargo update")
    repo.commit()
    found = repo.check("--base", base)
    assert (found["verdict"], found["cause"]) == ("cosmetic", "dependencies"), found["failures"]
    assert (found["blame"]["suspects"], found["blame"]["held"]) == (
        ["maker", "deep"],
        ["deep", "maker"],
    )


GO_MOD = """module example.test/server // its name
go 1.22
require example.test/alone v1.0.0
require (
    "example.test/quoted" v0.3.0
    example.test/deep v1.9.0 // indirect
    example.test/local v0.0.0
    example.test/sibling v0.0.0
)
replace example.test/local => ../local
replace (
    example.test/alone v1.0.0 => example.test/fork v1.0.1
    example.test/quoted v0.2.0 => ./not-this-version
)
"""
GO_WORKSPACE = {
    "go.work": "go 1.22\nuse (\n./server\n./sibling\n)\n",
    "server/go.mod": GO_MOD,
    "server/go.sum": "",
    "local/go.mod": "module example.test/local\n",
    "sibling/go.mod": "module example.test/sibling\nrequire example.test/deep v1.10.0\n",
    "unrelated/go.mod": "module unrelated\n",
}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_go_mod_gives_the_versions_that_a_workspace_builds_with(saved):
    files = {name: saved(text) for name, text in GO_WORKSPACE.items()}
    assert go.modules(revision(files), "server") == {
        "example.test/alone": ("v1.0.0", True, "example.test/fork@v1.0.1"),
        "example.test/quoted": ("v0.3.0", True, ""),
        "example.test/deep": ("v1.10.0", False, ""),
        "example.test/local": ("v0.0.0", True, "../local"),
    }


def test_a_go_target_reads_its_workspace_and_its_replacements():
    commit, server = revision(GO_WORKSPACE), target(path="server")
    inputs = Plan.of(commit, server).inputs
    assert inputs.dependency_files == GO_WORKSPACE.keys() - {"unrelated/go.mod"}


@pytest.mark.parametrize(
    ("beside", "keys", "lock"),
    [
        ("uv.lock", {}, "uv.lock"),
        ("package-lock.json", {}, "package-lock.json"),
        ("package-lock.json", {"build": "go build ."}, "go.sum"),
        ("package-lock.json", {"build": "cargo build"}, "Cargo.lock"),
    ],
)
def test_a_compiled_lock_beside_another_is_taken_only_where_it_is_meant(beside, keys, lock):
    files = dict.fromkeys(["go.mod", "go.sum", "Cargo.toml", "Cargo.lock", beside], "")
    assert choose(revision(files), target(**keys)).lock == lock


def test_only_the_crates_that_a_member_reaches_are_its_packages(tmp_path):
    def entry(name, version, needs=(), source='source = "registry+x"'):
        return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{source}\n' + (
            f"dependencies = {json.dumps(list(needs))}\n"
        )

    lock = (
        entry("server", "0.1.0", ["maker", "syn 2.0.1", "forked"], source="")
        + entry("other", "0.1.0", ["unused"], source="")
        + entry("maker", "1.0.0", ["syn 1.0.9"])
        + entry("forked", "1.0.0", source='source = "git+file:///x?tag=v1#0123456789abcdef"')
        + "".join(entry(*one.split()) for one in ("syn 1.0.9", "syn 2.0.1", "unused 1.0.0"))
    )
    repo = Repo(tmp_path)
    repo.commit({"Cargo.lock": lock, "Cargo.toml": '[package]\nname = "server"'})
    # With no Cargo on its PATH, nothing is fetched, and the lock is only read.
    keys = {"env": {"PATH": str(tmp_path)}}
    found = inventory(repo, **keys)
    assert {name: found.label(name) for name in found.packages} == {
        "maker": "1.0.0",
        "syn": "1.0.9, 2.0.1",
        "forked": "1.0.0 (0123456789ab)",
    }
    repo.write({"Cargo.lock": "<<<<<<< HEAD"})
    assert inventory(repo, **keys).packages == {}
