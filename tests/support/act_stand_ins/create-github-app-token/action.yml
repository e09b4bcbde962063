name: create-github-app-token
description: >-
  Stands in for actions/create-github-app-token. The "private key" is a read token and a write
  token, and the permission that is asked for picks one.
inputs:
  private-key: { description: As in the original }
  permission-issues: { description: As in the original, default: "" }
outputs:
  token:
    description: As in the original
    value: ${{ steps.mint.outputs.token }}
runs:
  using: composite
  steps:
    - id: mint
      shell: bash
      env:
        KEY: ${{ inputs.private-key }}
        ISSUES: ${{ inputs.permission-issues }}
      run: |
        if [ "$ISSUES" = write ]; then token=${KEY#*,}; else token=${KEY%,*}; fi
        echo "token=$token" >>"$GITHUB_OUTPUT"
