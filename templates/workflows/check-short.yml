name: drift-bot

on:
  pull_request:
    # `edited` is for a change of base branch, which would otherwise keep the old result.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  push:
    branches: [main]

permissions: {}

# Add no `concurrency`: the called workflow queues its own runs, and cancels none.
jobs:
  drift-bot:
    uses: OWNER/drift-bot/.github/workflows/reusable.yml@v1
    # with: { node-version: "22" }
    permissions:
      actions: read
      contents: read
      pull-requests: write
      issues: write
