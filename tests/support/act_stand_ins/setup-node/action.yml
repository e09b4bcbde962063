name: setup-node
description: Stands in for actions/setup-node. It only says which version was asked for.
inputs:
  node-version: { description: As in the original }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        VERSION: ${{ inputs.node-version }}
      run: echo "node-version=$VERSION" >>"$GITHUB_OUTPUT"
