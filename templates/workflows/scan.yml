# Every day: what would the newest dependencies do to the agent? Keeps one tracking issue.
name: drift-bot scan

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: drift-bot-scan

jobs:
  # Runs unreviewed packages, so it can only read.
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # On github.com, also set `cache-mode: read`, so that those packages cannot write to caches.
    permissions:
      contents: read
    steps:
      # - uses: actions/setup-node@820762786026740c76f36085b0efc47a31fe5020 # v7.0.0
      #   with: { node-version: "22", package-manager-cache: false }
      - uses: OWNER/drift-bot/scan@v1
        with:
          stages: recall plan fetch measure
          args: ${{ github.repository }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: drift-bot-scan
          path: ${{ runner.temp }}/drift-bot-scan
          overwrite: true
          retention-days: 1
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: state
          path: ${{ runner.temp }}/drift-bot-scan-state
          overwrite: true
          retention-days: 1

  publish:
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      issues: write
      contents: read # these two, to leave out drift that was accepted in a pull request
      pull-requests: read
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: drift-bot-scan
          path: ${{ runner.temp }}/drift-bot-scan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: state
          path: ${{ runner.temp }}/drift-bot-scan-state
      - uses: OWNER/drift-bot/scan@v1
        with:
          stages: publish
          args: --issues
