name: cache/restore
description: Stands in for actions/cache/restore, which takes the newest entry that a key is a prefix of.
inputs:
  path: { description: As in the original }
  key: { description: As in the original }
  restore-keys: { description: As in the original, default: "" }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        KEYS: ${{ inputs.key }} ${{ inputs.restore-keys }}
        FOLDER: ${{ inputs.path }}
      run: |
        for key in $KEYS; do
          newest=$(ls -dt "$STAND_IN_STORE/caches/$key"* 2>/dev/null | head -1) || true
          if [ -n "$newest" ]; then exec cp -R "$newest/." "$FOLDER"; fi
        done
