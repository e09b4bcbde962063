"""`hold` with Go's and Cargo's real toolchains, on packages that never leave this machine."""

import pytest

from tests.ecosystems.test_compiled import TOOLS, VERSIONS, Project, publish_crate, publish_module
from tests.ecosystems.trees import run
from tests.support.optional import need_program

pytestmark = pytest.mark.slow


def held(repo, package):
    ran = run(repo, "hold", package, "--base", "HEAD~1", "--format", "json", env=repo.env)
    assert ran.code == 0, ran.stdout + ran.stderr
    [target] = ran.json["report"]["targets"]
    return [change["name"] for change in target["packages"]], ran.json


def test_a_go_module_in_a_vendor_folder(tmp_path):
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
    repo.write(
        {
            "drift-bot.toml": '[targets.server]\nlock = "go.sum"\n'
            'command = "head -1 vendor/example.test/kit/kit.go | cut -c4-"\n',
            "go.mod": "module server\n\ngo 1.21\n",
            "a.go": 'package a\n\nimport _ "example.test/kit"\nimport _ "example.test/other"\n',
        }
    )
    for version in ("v1.0.0", "v1.2.0"):
        modules = f"example.test/kit@{version} example.test/other@{version}"
        repo.shell(f"go get {modules} && go mod tidy && go mod vendor")
        repo.commit()
    moved, result = held(repo, "example.test/kit")
    assert moved == ["example.test/other"]
    assert '"example.test/kit"\n    versions: [">=1.1.0"]' in result["dependabot"]
    assert '"title": "old"' in (repo.path / "vendor/example.test/kit/kit.go").read_text()


def test_a_crate(tmp_path):
    need_program("cargo")
    for version, word in VERSIONS.items():
        publish_crate(tmp_path / "registry", "maker", version, word, needs="deep")
        for name in ("deep", "other"):
            publish_crate(tmp_path / "registry", name, version, word)
    (tmp_path / "cargo").mkdir()
    (tmp_path / "cargo/config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "local"\n[source.local]\n'
        f'local-registry = "{tmp_path / "registry"}"\n'
    )
    repo = Project(tmp_path / "repo")
    repo.env = {"CARGO_HOME": str(tmp_path / "cargo"), "CARGO_NET_OFFLINE": "true"}
    package = '[package]\nname = "server"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\n'
    config = '[targets.server]\nlock = "Cargo.lock"\ncommand = "cat tools.json"\n'
    repo.write({"drift-bot.toml": config, "tools.json": TOOLS, "src/lib.rs": ""})
    for version in ("1.0.0", "1.2.0"):
        repo.write({"Cargo.toml": f'{package}maker = "{version}" # why\nother = "1"\n'})
        precise = f"for one in maker deep other; do cargo update $one --precise {version}; done"
        repo.shell(f"cargo update && {precise}")
        repo.commit()
    assert held(repo, "maker")[0] == ["deep", "other"]
    assert 'maker = ">=1.0.0, <1.1.0" # why' in (repo.path / "Cargo.toml").read_text()
    repo.git("restore", ".")
    ran = run(repo, "hold", "deep", "--base", "HEAD~1", env=repo.env)
    assert ran.code == 3 and "required by package `maker" in ran.stderr
