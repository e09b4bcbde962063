name: upload-artifact
description: Stands in for actions/upload-artifact, for one file or folder.
inputs:
  name: { description: As in the original, default: artifact }
  path: { description: As in the original }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ARTIFACT: ${{ env.STAND_IN_STORE }}/artifacts/${{ github.run_id }}/${{ inputs.name }}
        SOURCE: ${{ inputs.path }}
      run: |
        mkdir -p "$ARTIFACT"
        if [ -d "$SOURCE" ]; then cp -R "$SOURCE/." "$ARTIFACT"; else cp "$SOURCE" "$ARTIFACT"; fi
