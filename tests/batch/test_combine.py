import re
import subprocess

import pytest
from uv import find_uv_bin

from drift_bot.batch.combine import Combination
from drift_bot.core.config.load import local_config
from tests.support.kit import BREAKING, COSMETIC, KitRepo
from tests.support.repos import Repo

pytestmark = pytest.mark.slow


def pinned(repo, **versions):
    return repo.pins(**versions)


def uv_locked(repo, **versions):
    needs = [f"{name}=={version}" for name, version in versions.items()]
    manifest = (
        '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\n'
        f'dependencies = {needs}\n[tool.uv]\nno-index = true\nfind-links = ["{repo.wheels}"]\n'
    )
    (repo.path / "requirements.txt").unlink(missing_ok=True)
    repo.write({"pyproject.toml": manifest})
    subprocess.run([find_uv_bin(), "lock"], cwd=repo.path, check=True)
    return {}


@pytest.mark.parametrize("files", [pinned, uv_locked])
def test_conflicting_locks_are_combined_by_version(tmp_path, files):
    repo = KitRepo(tmp_path)
    base = repo.commit(files(repo, kit="1.0", bystander="1.0"))

    def branch(more, **versions):
        repo.git("switch", "--detach", base)
        return repo.commit(files(repo, **versions) | more)

    heads = [
        branch({"NOTES": "one"}, kit=BREAKING, bystander="1.0"),
        branch({}, kit="1.0", bystander="2.0"),
        branch({"NOTES": "two"}, kit="1.0", bystander="1.0"),
        branch({}, kit=COSMETIC, bystander="1.0"),
    ]
    config = local_config(repo.path / "drift-bot.toml")
    combined = Combination(repo.path, base, heads, config, tmp_path / "scratch")
    assert combined.left_out == {heads[2]: "it conflicts with the others in NOTES"}
    lock = "requirements.txt" if files is pinned else "uv.lock"
    text = Repo(combined.clone).git("show", f"{combined.commit}:{lock}")
    versions = re.findall(r'(kit|bystander)(?:==|"\nversion = ")([\d.]+)', text)
    assert set(versions) == {("kit", BREAKING), ("bystander", "2.0")}
