name: Weekly

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions: {}

jobs:
  # Fails when a maker's newest SDK has outgrown drift_bot/dialects/definitions/.
  api-definitions:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: scripts/test tests/dialects/test_against_sdks.py
        env:
          DRIFT_BOT_TEST_NEWEST: "1"

  # A usual run installs a few of the corpus's updates, and judges the rest on their recordings.
  whole-corpus:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: bash action/allow-namespaces.sh
      - run: |
          scripts/setup dev
          source .ci/programs
          scripts/test tests/check/test_check_corpus.py tests/hold/test_command.py
        env:
          WHOLE_CORPUS: "1"
