name: drift-bot scan
description: Runs stages of `drift-bot scan`, which finds drift before there is a pull request.
branding:
  icon: search
  color: orange

inputs:
  stages:
    description: >-
      Any of `recall`, `plan`, `fetch`, `measure` and `publish`, separated by spaces. `measure` runs
      the scanned code, and `recall` unpacks a cache that such code can write to: keep both in jobs
      that have no write token and no App key.
    required: true
  args:
    description: >-
      More arguments for `drift-bot scan`. What to scan and how goes to `plan`; `--issues` and
      `--issue-in` go to `publish`.
    default: ""
  shard:
    description: With `fetch` and `measure`, one of the plan's `shards`. By default, all of them.
    default: ""
  token:
    description: The token to list and clone with, or to write issues with. `measure` never gets it.
    default: ${{ github.token }}

outputs:
  shards:
    description: From `plan`, the shard numbers as a JSON array, for a job matrix.
    value: ${{ steps.trusted.outputs.shards }}
  verdict:
    description: From `publish`, the worst verdict of any repository.
    value: ${{ steps.trusted.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: install
      name: Install drift-bot
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/../action/install.sh"

    - id: prepare
      name: Check the inputs
      shell: bash
      run: '"$DRIFT_BOT_PYTHON" -I "$GITHUB_ACTION_PATH/main.py" prepare'
      env:
        DRIFT_BOT_PYTHON: ${{ steps.install.outputs.python }}
        DRIFT_BOT_INPUT_STAGES: ${{ inputs.stages }}

    - name: Restore what the last scan saw
      if: contains(inputs.stages, 'recall')
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.state }}
        key: ${{ steps.prepare.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.prepare.outputs.key }}-

    - id: trusted
      name: Plan, fetch or publish
      if: contains(inputs.stages, 'plan') || contains(inputs.stages, 'fetch') || contains(inputs.stages, 'publish')
      shell: bash
      run: '"$DRIFT_BOT_PYTHON" -I "$GITHUB_ACTION_PATH/main.py" plan fetch publish'
      env:
        DRIFT_BOT_PYTHON: ${{ steps.install.outputs.python }}
        DRIFT_BOT_INPUT_STAGES: ${{ inputs.stages }}
        DRIFT_BOT_INPUT_ARGS: ${{ inputs.args }}
        DRIFT_BOT_INPUT_SHARD: ${{ inputs.shard }}
        GITHUB_TOKEN: ${{ inputs.token }}

    - name: Measure
      if: contains(inputs.stages, 'measure')
      shell: bash
      run: '"$DRIFT_BOT_PYTHON" -I "$GITHUB_ACTION_PATH/main.py" measure'
      env:
        DRIFT_BOT_PYTHON: ${{ steps.install.outputs.python }}
        DRIFT_BOT_INPUT_STAGES: ${{ inputs.stages }}
        DRIFT_BOT_INPUT_ARGS: ${{ inputs.args }}
        DRIFT_BOT_INPUT_SHARD: ${{ inputs.shard }}
        GITHUB_TOKEN: ""

    - name: Remember this scan
      if: always() && steps.trusted.outputs.verdict != ''
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.state }}
        key: ${{ steps.prepare.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
