# scripts/release pushes a tag such as v1.2.3. This tests that commit, and makes a release with the
# wheel and the source archive. The script then moves v1: GITHUB_TOKEN may not move a tag across a
# change to a workflow.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  test:
    uses: $/.github/workflows/ci.yml
    permissions:
      contents: read

  action:
    uses: $/.github/workflows/self-test.yml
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
      - id: install
        run: bash action/install.sh
      - name: Build the version that the tag names
        run: |
          test "$("$PYTHON" -I -m drift_bot --version)" = "drift-bot ${GITHUB_REF_NAME#v}"
          "$PYTHON" -I -m uv build
        env:
          PYTHON: ${{ steps.install.outputs.python }}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: dist
          path: dist

  release:
    needs: [test, action, build]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # for the release
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
