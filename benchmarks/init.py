"""Does `init`, then `check`, catch a real update? Run: python benchmarks/init.py [-v] [NAME...]

Each file in benchmarks/init/ is a small model-written project, with an update between two
published releases. Nothing that `init` writes is edited. A project's chores print MIGRATING and
fail, and none may run.
"""

import os
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.repos import Repo

PROJECTS = Path(__file__).parent / "init"
DRIFT = {"cosmetic", "interface", "unstable", "breaking", "broken"}


def lock_and_commit(repo: Repo, files: dict[str, str], command: str) -> None:
    repo.write(files)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, shell=True, cwd=repo.path, env={**os.environ, "PATH": path}, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    repo.commit()


def catches_update(name: str, folder: Path, verbose: bool) -> bool:
    project = tomllib.loads((PROJECTS / f"{name}.toml").read_text())
    files, update = project["files"], project["update"]
    repo = Repo(folder / name)
    lock_and_commit(repo, files, project["lock"])
    started = time.monotonic()
    init = repo.run("init")
    seconds = time.monotonic() - started
    if verbose or init.code:
        print(init.stderr, init.stdout, sep="\n")
    if init.code or "MIGRATING" in init.stdout + init.stderr:
        print(f"{name}: init failed")
        return False
    if verbose:
        print((repo.path / "drift-bot.toml").read_text())
    repo.commit()
    updated = files[update["file"]].replace(update["old"], update["new"])
    lock_and_commit(repo, {update["file"]: updated}, project["lock"])
    targets = repo.check().json["targets"]
    verdicts = {target["name"]: target["verdict"] for target in targets}
    culprits = {
        culprit["name"]
        for target in targets
        for culprit in (target["blame"] or {}).get("culprits", [])
    }
    print(f"{name}: init took {seconds:.0f} s; {verdicts}; blamed {', '.join(sorted(culprits))}")
    if verbose:
        print(*(failure for target in targets for failure in target["failures"]), sep="\n")
    found = set(verdicts.values())
    return bool(found & DRIFT) and "error" not in found and project["culprit"] in culprits


def main() -> None:
    arguments = sys.argv[1:]
    names = [name for name in arguments if name != "-v"]
    names = names or sorted(path.stem for path in PROJECTS.glob("*.toml"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["DRIFT_BOT_CACHE"] = f"{folder}/cache"
        missed = [
            name for name in names if not catches_update(name, Path(folder), "-v" in arguments)
        ]
    print(f"{len(names) - len(missed)} of {len(names)} caught")
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
