# The jobs of templates/workflows/check.yml, for other repositories to call. `$/.` is the Action
# in this very commit, whoever hosts it, so a caller that pins this file pins all that it runs.
name: drift-bot (reusable)

on:
  workflow_call:
    inputs:
      runs-on:
        description: The runner's label.
        type: string
        default: ubuntu-latest
      args:
        description: More arguments for `drift-bot check`, such as `--no-blame`.
        type: string
        default: ""
      config:
        description: The config's path in the repository, where it is not at the root.
        type: string
        default: ""
      node-version:
        description: The Node.js to set up for measuring. By default, the runner's own.
        type: string
        default: ""
    outputs:
      verdict:
        description: The worst verdict of any target.
        value: ${{ jobs.gate.outputs.verdict }}

# One run at a time for a commit, so that a label's run waits for the report without a runner.
# Without `queue: max`, waiting runs are cancelled, and a cancelled run can be the one that counts.
concurrency:
  group: drift-bot-${{ github.workflow }}-${{ github.event.pull_request.head.sha || github.run_id }}
  queue: max

jobs:
  # It takes the caller's permissions, and runs no other code. Naming `actions: read` here would
  # stop the whole workflow for a caller that does not grant it.
  recall:
    if: >-
      contains(fromJSON('["labeled", "unlabeled", "edited"]'), github.event.action)
      && github.event.pull_request.merged != true
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 10
    outputs:
      found: ${{ steps.recall.outputs.found }}
    steps:
      - id: recall
        uses: $/.
        with:
          mode: recall
          args: ${{ inputs.config && format('--config "{0}"', inputs.config) }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: steps.recall.outputs.found == 'true'
        with:
          name: drift-bot
          path: ${{ steps.recall.outputs.report }}
          overwrite: true

  measure:
    needs: recall
    if: >-
      !cancelled() && github.event.pull_request.merged != true
      && !(needs.recall.result == 'success' && needs.recall.outputs.found == 'true')
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - if: inputs.node-version != ''
        uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
        with:
          node-version: ${{ inputs.node-version }}
          package-manager-cache: false
      - id: measure
        uses: $/.
        with:
          mode: measure
          args: ${{ inputs.config && format('--config "{0}"', inputs.config) }} ${{ inputs.args }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: drift-bot
          path: ${{ steps.measure.outputs.report }}
          overwrite: true

  gate:
    needs: measure
    if: always() && github.event.pull_request.merged != true
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 10
    permissions:
      contents: read
      pull-requests: write
      issues: write # to create the labels
    outputs:
      verdict: ${{ steps.publish.outputs.verdict }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        continue-on-error: true # the next step fails, and says why
        with:
          name: drift-bot
          path: ${{ runner.temp }}/drift-bot
      - id: publish
        uses: $/.
        with:
          mode: publish
          args: ${{ inputs.config && format('--config "{0}"', inputs.config) }}
