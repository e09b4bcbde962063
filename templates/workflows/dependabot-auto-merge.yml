name: Auto-merge updates

on:
  pull_request:
    types: [opened, reopened]

permissions: {}

jobs:
  enable:
    if: contains(fromJSON('["dependabot[bot]", "renovate[bot]"]'), github.event.pull_request.user.login)
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    env:
      BASE: ${{ github.event.pull_request.base.ref }}
      URL: ${{ github.event.pull_request.html_url }}
      GH_TOKEN: ${{ github.token }}
    steps:
      # Where no check is required, `gh pr merge --auto` merges at once.
      - name: A ruleset requires drift-bot's check
        run: |
          gh api "repos/$GITHUB_REPOSITORY/rules/branches/$BASE?per_page=100" \
            --jq '.[].parameters.required_status_checks[]?.context' |
            grep -xE 'drift-bot( / gate)?' ||
            { echo "::error::No ruleset requires drift-bot's check, so this is not merged."; exit 1; }
      - run: gh pr merge --auto --squash "$URL"
