# Every day: scan the organisation's repositories, and keep a tracking issue in each that drifts.
#
# It needs a GitHub App with `contents: read`, `pull-requests: read` and `issues: write` on them.
# Keep this workflow in a repository whose readers may read all that it scans: clones pass between
# the jobs as artifacts.
name: drift-bot organisation scan

on:
  schedule:
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: drift-bot-organisation-scan

jobs:
  # Unpacks a cache that scanned code could have written, so it has no secret and no permission.
  recall:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: OWNER/drift-bot/scan@v1
        with:
          stages: recall
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: state
          path: ${{ runner.temp }}/drift-bot-scan-state
          overwrite: true
          retention-days: 1

  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      shards: ${{ steps.plan.outputs.shards }}
    steps:
      - id: app
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.DRIFT_BOT_CLIENT_ID }}
          private-key: ${{ secrets.DRIFT_BOT_PRIVATE_KEY }}
          owner: ${{ github.repository_owner }} # zizmor: ignore[github-app] it scans them all
          permission-contents: read
      - id: plan
        uses: OWNER/drift-bot/scan@v1
        with:
          stages: plan
          args: --org ${{ github.repository_owner }} # add `--topic NAME` to scan only some
          token: ${{ steps.app.outputs.token }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: plan
          path: ${{ runner.temp }}/drift-bot-scan/plan.json
          overwrite: true
          retention-days: 1

  # Holds the clone credential, and runs none of what it clones.
  fetch:
    needs: [recall, plan]
    runs-on: ubuntu-latest
    timeout-minutes: 55
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - id: app
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.DRIFT_BOT_CLIENT_ID }}
          private-key: ${{ secrets.DRIFT_BOT_PRIVATE_KEY }}
          owner: ${{ github.repository_owner }} # zizmor: ignore[github-app] it scans them all
          permission-contents: read
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: ${{ runner.temp }}/drift-bot-scan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: state
          path: ${{ runner.temp }}/drift-bot-scan-state
      - uses: OWNER/drift-bot/scan@v1
        with:
          stages: fetch
          shard: ${{ matrix.shard }}
          token: ${{ steps.app.outputs.token }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: fetched-${{ matrix.shard }}
          path: ${{ runner.temp }}/drift-bot-scan
          overwrite: true
          retention-days: 1

  # Runs the scanned code, so it has no secret and no permission.
  measure:
    needs: [plan, fetch]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 350
    # On github.com, also set `cache-mode: none`, so that scanned code cannot write to caches.
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.plan.outputs.shards) }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: fetched-${{ matrix.shard }}
          path: ${{ runner.temp }}/drift-bot-scan
      - uses: OWNER/drift-bot/scan@v1
        with:
          stages: measure
          shard: ${{ matrix.shard }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ always() }}
        with:
          name: results-${{ matrix.shard }}
          path: ${{ runner.temp }}/drift-bot-scan/results
          overwrite: true
          retention-days: 1

  publish:
    needs: [plan, measure]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 55
    steps:
      - id: app
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.DRIFT_BOT_CLIENT_ID }}
          private-key: ${{ secrets.DRIFT_BOT_PRIVATE_KEY }}
          owner: ${{ github.repository_owner }} # zizmor: ignore[github-app] it scans them all
          permission-issues: write
          permission-contents: read
          permission-pull-requests: read
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: ${{ runner.temp }}/drift-bot-scan
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: results-*
          merge-multiple: true
          path: ${{ runner.temp }}/drift-bot-scan/results
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: state
          path: ${{ runner.temp }}/drift-bot-scan-state
      - uses: OWNER/drift-bot/scan@v1
        with:
          stages: publish
          args: --issues # or `--issue-in owner/name`, for one issue about all of them
          token: ${{ steps.app.outputs.token }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        if: ${{ !cancelled() }}
        with:
          name: fleet-report
          path: ${{ runner.temp }}/drift-bot-scan/report
          overwrite: true
