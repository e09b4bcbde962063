name: drift-bot batch

on:
  schedule:
    - cron: "17 9 * * *"
  workflow_dispatch:
    inputs:
      now:
        description: Release the batch even if it is not due
        type: boolean
      dry-run:
        description: Only say what would be released
        type: boolean

permissions: {}

concurrency:
  group: drift-bot-batch

jobs:
  # Runs the queued dependencies, so it can only read.
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    permissions:
      contents: read
      pull-requests: read
    steps:
      # - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
      #   with: { node-version: "22", package-manager-cache: false }
      - id: batch
        uses: OWNER/drift-bot@v1
        with:
          mode: batch
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: drift-bot-batch
          path: ${{ steps.batch.outputs.report }}
          overwrite: true

  release:
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pull-requests: write
      actions: write # to run each pull request's check again
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: drift-bot-batch
          path: ${{ runner.temp }}/drift-bot
      - uses: OWNER/drift-bot@v1
        with:
          mode: release
          # Overrides [batch] max-wait-days in the config, where you can also name release days.
          args: --max-wait-days 7 ${{ inputs.now && '--now' || '' }}
          dry-run: ${{ inputs.dry-run || false }}
