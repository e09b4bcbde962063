"""In any layout, an update that breaks a tool fails the gate and a source edit passes it.

Each kind of layout is tried once. DRIFT_BOT_TEST_LAYOUTS=600 tries that many.
"""

import os

import pytest

from tests.check.layouts import WAYS, RandomRepo, node_package
from tests.support.kit import BREAKING
from tests.support.optional import need_program


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("DRIFT_BOT_TEST_LAYOUTS", len(WAYS)))))
def test_the_gate_fails_an_update_and_passes_an_edit(tmp_path, seed):
    if RandomRepo.way_of(seed) is node_package:
        need_program("npm")
    repo = RandomRepo(tmp_path, seed)
    base = repo.commit()

    repo.add_tool()
    repo.commit()
    edit = repo.check("--no-blame")
    entry = edit.json["targets"][0]
    assert (edit.code, entry["verdict"], entry["waiver"]) == (0, "breaking", "source"), entry

    repo.git("reset", "--hard", base)
    repo.use_version(BREAKING)
    if seed % 5 < 2:  # an update can hide behind a feature
        repo.add_tool()
    repo.commit()
    update = repo.check("--no-blame")
    entry = update.json["targets"][0]
    # A file that looks like a lock, and is not the one installed, is refused without measuring.
    refused = any("Set `lock`" in failure["message"] for failure in entry["failures"])
    assert (update.code, entry["verdict"]) == ((3, "error") if refused else (1, "breaking")), entry
