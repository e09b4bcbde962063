name: drift-bot
description: Tells you what a dependency update does to what an LLM agent sends its model, and what that costs.
branding:
  icon: git-pull-request
  color: orange

inputs:
  mode:
    description: >-
      `measure` installs and renders both sides, and writes a report. `publish` turns the report
      into the comment, label and gate. `batch` and `release` do the same for the queued pull
      requests. Run `measure` and `batch` in a job of their own, with a read-only token. `recall`
      fetches the report that the previous run made for the same commit; it takes `actions: read`.
    required: true
  report:
    description: The report file to write or read. By default, `drift-bot/report.json` in `runner.temp`.
    default: ""
  token:
    description: The token for GitHub's API, and for fetching commits that the checkout lacks.
    default: ${{ github.token }}
  args:
    description: More arguments for the mode's command, such as `--no-blame` or `--config PATH`.
    default: ""
  working-directory:
    description: Where the repository is checked out.
    default: .
  cache:
    description: With `measure`, keep renders between runs.
    default: "true"
  status:
    description: "With `publish`, also set a commit status. It takes `statuses: write`."
    default: "false"
  dry-run:
    description: With `release`, only say what would be released.
    default: "false"

outputs:
  report:
    description: The path of the report file.
    value: ${{ steps.run.outputs.report }}
  found:
    description: From `recall`, `true` if it has written the report.
    value: ${{ steps.run.outputs.found }}
  verdict:
    description: From `measure` and `publish`, the worst verdict of any target.
    value: ${{ steps.run.outputs.verdict }}
  passes:
    description: From `publish`, whether the gate passes, as `true` or `false`.
    value: ${{ steps.run.outputs.passes }}
  label:
    description: From `publish`, the label that the change gets, if any.
    value: ${{ steps.run.outputs.label }}
  comment-url:
    description: From `publish`, the address of the comment, if there is one.
    value: ${{ steps.run.outputs.comment-url }}
  released:
    description: From `release`, the numbers of the released pull requests, as a JSON array.
    value: ${{ steps.run.outputs.released }}

runs:
  using: composite
  steps:
    - id: install
      name: Install drift-bot
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"

    - id: prepare
      name: Pick the commits
      if: inputs.mode == 'measure'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$DRIFT_BOT_PYTHON" -I "$GITHUB_ACTION_PATH/action/main.py" prepare'
      env:
        DRIFT_BOT_PYTHON: ${{ steps.install.outputs.python }}
        DRIFT_BOT_INPUT_ARGS: ${{ inputs.args }}
        GITHUB_TOKEN: ${{ inputs.token }}

    - name: Restore earlier renders
      if: inputs.mode == 'measure' && inputs.cache == 'true'
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: drift-bot-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.base }}-
        restore-keys: drift-bot-${{ runner.os }}-${{ runner.arch }}-

    - id: run
      name: Run drift-bot
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$DRIFT_BOT_PYTHON" -I "$GITHUB_ACTION_PATH/action/main.py" run'
      env:
        DRIFT_BOT_PYTHON: ${{ steps.install.outputs.python }}
        DRIFT_BOT_CACHE: ${{ steps.prepare.outputs.cache }}
        DRIFT_BOT_INPUT_MODE: ${{ inputs.mode }}
        DRIFT_BOT_INPUT_REPORT: ${{ inputs.report }}
        DRIFT_BOT_INPUT_ARGS: ${{ inputs.args }}
        DRIFT_BOT_INPUT_CACHE: ${{ inputs.cache }}
        DRIFT_BOT_INPUT_STATUS: ${{ inputs.status }}
        DRIFT_BOT_INPUT_DRY_RUN: ${{ inputs.dry-run }}
        DRIFT_BOT_INPUT_BASE: ${{ steps.prepare.outputs.base }}
        DRIFT_BOT_INPUT_HEAD: ${{ steps.prepare.outputs.head }}
        GITHUB_TOKEN: ${{ inputs.mode != 'measure' && inputs.token || '' }}

    - name: Save the renders
      if: inputs.cache == 'true' && steps.prepare.outputs.save-as && steps.run.outputs.cache-gained == 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ steps.prepare.outputs.cache }}
        key: drift-bot-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.save-as }}-${{ github.run_id }}-${{ github.run_attempt }}
