name: checkout
description: Stands in for actions/checkout, with a real shallow fetch from the loopback GitHub.
inputs:
  fetch-depth: { description: As in the original, default: "1" }
  persist-credentials: { description: Never persisted here, default: "true" }
  path: { description: As in the original, default: . }
runs:
  using: composite
  steps:
    - shell: bash
      env:
        DEPTH: ${{ inputs.fetch-depth }}
        FOLDER: ${{ inputs.path }}
        TOKEN: ${{ github.token }}
      run: |
        git init --quiet "$FOLDER" && cd "$FOLDER"
        git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        [ "$DEPTH" = 0 ] || limit=--depth=$DEPTH
        git -c "http.extraheader=Authorization: token $TOKEN" fetch --quiet $limit origin "$GITHUB_SHA"
        git checkout --quiet --detach FETCH_HEAD
