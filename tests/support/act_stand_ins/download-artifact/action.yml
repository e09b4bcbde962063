name: download-artifact
description: Stands in for actions/download-artifact.
inputs:
  name: { description: As in the original, default: "" }
  pattern: { description: As in the original, default: "*" }
  merge-multiple: { description: As in the original, default: "false" }
  path: { description: As in the original, default: . }
  run-id: { description: As in the original, default: "${{ github.run_id }}" }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ARTIFACTS: ${{ env.STAND_IN_STORE }}/artifacts/${{ inputs.run-id }}
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.pattern }}
        MERGE: ${{ inputs.merge-multiple }}
        FOLDER: ${{ inputs.path }}
      run: |
        mkdir -p "$FOLDER"
        if [ -n "$NAME" ]; then exec cp -R "$ARTIFACTS/$NAME/." "$FOLDER"; fi
        shopt -s nullglob
        for artifact in "$ARTIFACTS"/$PATTERN; do
          if [ "$MERGE" = true ]; then cp -R "$artifact/." "$FOLDER"; else cp -R "$artifact" "$FOLDER"; fi
        done
