#!/usr/bin/env bash
# Installs drift-bot's dependencies, pinned by hash, into a folder of their own, and sets the step
# output `python`. Run drift-bot as `"$python" -I -m drift_bot`: -I keeps a `drift_bot` folder in
# the workspace from standing in for ours. The job's own PATH and Python stay as they are.
set -euo pipefail

if [ "${RUNNER_OS:-}" = Windows ]; then
  echo "::error title=drift-bot::drift-bot needs a Linux or macOS runner."
  exit 2
fi
# The job sets these for its own project.
unset UV_CONSTRAINT UV_OVERRIDE UV_EXCLUDE_NEWER PIP_CONSTRAINT PIP_REQUIRE_VIRTUALENV PIP_USER

source=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
bash "$source/action/allow-namespaces.sh"
requirements=$source/requirements/runtime.txt
# Outside the workspace, whose uv.toml and .python-version are the pull request's to choose.
cd "$(mktemp -d "$RUNNER_TEMP/drift-bot-install.XXXXXX")"

uv=uv
if ! uv --version >/dev/null 2>&1; then
  awk '/^[^ #]/ { wanted = /^uv==/ } wanted' "$requirements" >uv.txt
  pip=(python3 -I -m pip)
  if ! "${pip[@]}" --version >/dev/null 2>&1; then
    python3 -I -m venv with-pip
    pip=(with-pip/bin/python -I -m pip)
  fi
  "${pip[@]}" install --quiet --disable-pip-version-check --no-compile --no-deps \
    --only-binary :all: --require-hashes --target bootstrap --requirement uv.txt
  uv=$PWD/bootstrap/bin/uv
fi

python=$PWD/venv/bin/python
"$uv" venv --quiet --no-project --python '>=3.11' venv
site=(venv/lib/python*/site-packages)
if [ -d bootstrap ]; then
  # uv is the largest of the dependencies too. Do not download it twice.
  ln bootstrap/bin/uv venv/bin/uv
  mv bootstrap/uv bootstrap/uv-*.dist-info "${site[0]}"
fi
"$uv" pip install --quiet --python "$python" --only-binary :all: --require-hashes --no-deps \
  --requirement "$requirements"
echo "$source" >"${site[0]}/drift-bot.pth"

echo "python=$python" >>"$GITHUB_OUTPUT"
