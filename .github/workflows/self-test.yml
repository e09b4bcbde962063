name: Action on the example

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions: {}

jobs:
  example:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Commit the example's update
        run: |
          git init --quiet "$RUNNER_TEMP/example"
          for side in base head; do
            cp -R "examples/pydantic-update/$side/." "$RUNNER_TEMP/example"
            git -C "$RUNNER_TEMP/example" add --all
            git -C "$RUNNER_TEMP/example" -c user.name=example -c user.email=example@example.invalid commit --quiet --message "$side"
          done
      - id: measure
        uses: $/.
        with:
          mode: measure
          working-directory: ${{ runner.temp }}/example
          args: --base HEAD~1 --head HEAD
      - name: The update is found to break calls
        run: test "$VERDICT" = breaking
        env:
          VERDICT: ${{ steps.measure.outputs.verdict }}
      - id: unmeasured
        uses: $/.
        continue-on-error: true
        with:
          mode: publish
          report: no-such-report.json
      - name: The gate fails with no measurement
        run: test "$OUTCOME $PASSES" = "failure false"
        env:
          OUTCOME: ${{ steps.unmeasured.outcome }}
          PASSES: ${{ steps.unmeasured.outputs.passes }}
