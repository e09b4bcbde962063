# Pushing the tag v1.2.3 tests that commit, makes a release with the wheel and the source archive,
# and moves the tag v1, which users' workflows name.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency: release

jobs:
  test:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read

  build:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: scripts/setup runtime
      - name: The tag names this version
        run: test "$(.venv/bin/drift-bot --version)" = "drift-bot ${GITHUB_REF_NAME#v}"
      - name: The reusable workflow names this repository's Action
        run: 'grep --fixed-strings "uses: $GITHUB_REPOSITORY@${GITHUB_REF_NAME%%.*}" .github/workflows/reusable.yml'
      - run: .venv/bin/uv build
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist

  release:
    needs: [test, build]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # for the release and the major tag
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
      - name: Move the major tag
        run: |
          major=${GITHUB_REF_NAME%%.*}
          refs=repos/$GH_REPO/git/refs
          gh api --method PATCH "$refs/tags/$major" -f sha="$GITHUB_SHA" -F force=true ||
            gh api "$refs" -f ref="refs/tags/$major" -f sha="$GITHUB_SHA"
