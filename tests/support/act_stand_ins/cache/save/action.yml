name: cache/save
description: Stands in for actions/cache/save. It knows nothing of scopes.
inputs:
  path: { description: As in the original }
  key: { description: As in the original }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        KEY: ${{ inputs.key }}
        FOLDER: ${{ inputs.path }}
      run: |
        mkdir -p "$STAND_IN_STORE/caches"
        if [ -d "$FOLDER" ]; then cp -R "$FOLDER" "$STAND_IN_STORE/caches/$KEY"; fi
