# The two jobs of templates/workflows/check.yml, for other repositories to call.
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
    outputs:
      verdict:
        description: The worst verdict of any target.
        value: ${{ jobs.gate.outputs.verdict }}

permissions: {}

jobs:
  measure:
    if: github.event.pull_request.merged != true
    runs-on: ${{ inputs.runs-on }}
    timeout-minutes: 45
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 2
          persist-credentials: false
      - id: measure
        uses: OWNER/drift-bot@v1
        with:
          mode: measure
          args: ${{ inputs.args }}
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
        uses: OWNER/drift-bot@v1
        with:
          mode: publish
