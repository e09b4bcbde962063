name: drift-bot

on:
  pull_request:
    # `edited` is for a change of base branch, which would otherwise keep the old result.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  push:
    branches: [main]

permissions: {}

# One run at a time for a commit, so that a label's run waits for the report without a runner.
# Without `queue: max`, waiting runs are cancelled, and a cancelled run can be the one that counts.
concurrency:
  group: drift-bot-${{ github.workflow }}-${{ github.event.pull_request.head.sha || github.run_id }}
  queue: max

jobs:
  # A label or a title changes no commit, so this fetches the report that the previous run made.
  recall:
    if: >-
      contains(fromJSON('["labeled", "unlabeled", "edited"]'), github.event.action)
      && github.event.pull_request.merged != true
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read
      contents: read
    outputs:
      found: ${{ steps.recall.outputs.found }}
    steps:
      - id: recall
        uses: OWNER/drift-bot@v1
        with:
          mode: recall
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: steps.recall.outputs.found == 'true'
        with:
          name: drift-bot
          path: ${{ steps.recall.outputs.report }}
          overwrite: true

  # Runs the new dependencies, so it can only read.
  measure:
    needs: recall
    if: >-
      !cancelled() && github.event.pull_request.merged != true
      && !(needs.recall.result == 'success' && needs.recall.outputs.found == 'true')
    runs-on: ubuntu-latest
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      # - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
      #   with: { node-version: "22", package-manager-cache: false }
      - id: measure
        uses: OWNER/drift-bot@v1
        with:
          mode: measure
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: drift-bot
          path: ${{ steps.measure.outputs.report }}
          overwrite: true

  # Make this job a required check. It runs even if `measure` fails, as a skipped check passes.
  drift-bot:
    needs: measure
    if: always() && github.event.pull_request.merged != true
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
      issues: write # to create the labels
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # the next step fails, and says why
        with:
          name: drift-bot
          path: ${{ runner.temp }}/drift-bot
      - uses: OWNER/drift-bot@v1
        with:
          mode: publish
