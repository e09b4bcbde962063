name: every input and output
on: pull_request
jobs:
  all:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          path: my project
      - run: |
          mkdir drift_bot && echo 'raise SystemExit("shadowed")' | tee drift_bot/__init__.py pip.py
          cp -R drift_bot "my project/" && echo 'not toml' > uv.toml && echo 2.7 > .python-version
          echo "PATH_BEFORE=$PATH" >> "$GITHUB_ENV"
      - id: measure
        uses: OWNER/drift-bot@v1
        with:
          mode: measure
          working-directory: my project
          report: ${{ runner.temp }}/é dir/found.json
          args: --no-blame --env 'NOTE=two words $HOME'
          cache: false
      - id: publish
        uses: OWNER/drift-bot@v1
        continue-on-error: true
        with:
          mode: publish
          report: ${{ steps.measure.outputs.report }}
          token: ${{ secrets.APP_TOKEN }}
          status: true
      - run: |
          test "$PATH" = "$PATH_BEFORE"
          mkdir -p "$STAND_IN_STORE" && echo "$SEEN" > "$STAND_IN_STORE/outputs.json"
        env:
          SEEN: "[${{ toJSON(steps.measure.outputs) }}, ${{ toJSON(steps.publish.outputs) }}]"
