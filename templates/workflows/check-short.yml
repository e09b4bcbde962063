name: drift-bot

on:
  pull_request:
    # `edited` is for a change of base branch, which would otherwise keep the old result.
    types: [opened, synchronize, reopened, edited, labeled, unlabeled]
  merge_group:
  push:
    branches: [main]

permissions: {}

# No `concurrency`: it cancels waiting runs, and a cancelled run can be the one that GitHub counts.
jobs:
  drift-bot:
    uses: OWNER/drift-bot/.github/workflows/reusable.yml@v1
    # with: { node-version: "22" }
    permissions:
      actions: read
      contents: read
      pull-requests: write
      issues: write
