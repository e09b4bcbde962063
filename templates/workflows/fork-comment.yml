name: drift-bot fork comment

# A fork's own run cannot comment. This one can, and runs none of the fork's code.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [drift-bot]
    types: [completed]

permissions: {}

concurrency:
  group: drift-bot-fork-${{ github.event.workflow_run.head_repository.full_name }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request'
      && github.event.workflow_run.head_repository.full_name != github.repository
      && contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read # to download the report
      contents: read
      pull-requests: write
      issues: write # to create the labels
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: drift-bot
          path: ${{ runner.temp }}/drift-bot
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: OWNER/drift-bot@v1
        continue-on-error: true # the fork's own run is the gate
        with:
          mode: publish
