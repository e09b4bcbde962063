"""Which Node a project gets. Version managers' folders are only listed, so empty files serve."""

import json

import pytest

from drift_bot.core.errors import Undetermined
from drift_bot.ecosystems.node import manifest, runtime
from tests.support.revisions import revision


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    for variable in runtime.MANAGERS:
        monkeypatch.setenv(variable, str(tmp_path / variable))
    for program in (
        "NVM_DIR/versions/node/v20.11.1/bin/node",
        "NVM_DIR/versions/node/v20.9.0/bin/node",
        "RUNNER_TOOL_CACHE/node/22.4.0/x64/bin/node",
        "MISE_DATA_DIR/installs/node/24.1.0/bin/node",
    ):
        (tmp_path / program).parent.mkdir(parents=True)
        (tmp_path / program).touch()


def engines(spec):
    return {"package.json": json.dumps({"engines": {"node": spec}})}


@pytest.mark.parametrize(
    ("files", "version", "for_setup_node"),
    [
        ({}, "24.1.0", None),
        ({".nvmrc": "lts/*"}, "24.1.0", None),
        ({".nvmrc": "\ufeffv20.9.0\r\n"}, "20.9.0", "20.9.0"),
        ({".nvmrc": "lts/Iron # until spring"}, "20.11.1", "20"),
        ({".node-version": "22.1"}, "22.4.0", "22.1"),
        ({".nvmrc": "24", "app/.nvmrc": "20.x"}, "20.11.1", "20"),
        ({".tool-versions": "python 3.12\nnodejs 22.4.0\n"}, "22.4.0", "22.4.0"),
        ({"Dockerfile": "ARG V=22\nFROM node:${V}-slim", **engines(">=18")}, "22.4.0", "22"),
        ({"package.json": '{"volta": {"node": "20.9.0"}}'}, "20.9.0", "20.9.0"),
        (engines(">=18 <23"), "22.4.0", "22"),
        (engines("whichever"), "24.1.0", "24"),
    ],
)
def test_the_node_that_the_project_names(files, version, for_setup_node):
    found = runtime.find(revision(files), "app")
    assert (found.version, found.gap) == (version, None)
    assert runtime.node_version(revision(files), "app") == for_setup_node


@pytest.mark.parametrize("files", [{".nvmrc": "18"}, engines("^18")])
def test_a_node_that_is_missing_is_named(files):
    gap = runtime.find(revision(files), ".").gap
    assert gap.startswith(f"{next(iter(files))} asks for Node") and "24.1.0 was used" in gap


def test_no_node_at_all(tmp_path):
    for program in tmp_path.glob("**/bin/node"):
        program.unlink()
    with pytest.raises(Undetermined, match="setup-node"):
        runtime.find(revision({}), ".")


@pytest.mark.parametrize(
    ("edit", "inert"),
    [({"description": "new", "prettier": {}}, True), ({"catalog": {"zod": "4"}}, False)],
)
def test_a_key_of_package_json_is_inert_only_if_it_is_known_to_be(edit, inert):
    before, after = (
        revision({"package.json": json.dumps({"name": "a", **one})}) for one in ({}, edit)
    )
    same = manifest.declarations(before, "package.json") == manifest.declarations(
        after, "package.json"
    )
    assert same == inert


def test_the_users_working_folder_does_not_choose_a_sides_node(tmp_path, monkeypatch):
    """It has head's .nvmrc, so a base that names no Node would run on head's."""
    shim = tmp_path / "node"
    shim.write_text("#!/bin/sh\n[ -f .nvmrc ] && echo 24.0.0 /new/node || echo 20.0.0 /old/node\n")
    shim.chmod(0o755)
    (tmp_path / ".nvmrc").write_text("24")
    monkeypatch.chdir(tmp_path)
    assert runtime.find(revision({}), ".").version == "20.0.0"
