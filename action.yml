name: Arbor judge
description: Checks that a pull request is really better than its base, on held-out data and beyond noise.
inputs:
  base:
    description: The commit to beat. The evaluator and the settings are its own.
    default: ${{ github.event.pull_request.base.sha }}
  head:
    description: The commit with the change. By default, the pull request as it would be merged.
    default: ${{ github.sha }}
  working-directory:
    description: The project's folder, which has arbor.yaml.
    default: .
  require-gain:
    description: With false, the check passes whatever the verdict. An error still fails it.
    default: "true"
outputs:
  verdict:
    description: better or not_better
    value: ${{ steps.judge.outputs.verdict }}
  folder:
    description: It holds verdict.md and verdict.json.
    value: ${{ steps.judge.outputs.folder }}
runs:
  using: composite
  steps:
    - name: Install Arbor, apart from the project's own packages
      shell: bash
      run: |
        sudo apt-get install -y -qq bubblewrap || echo "Without bubblewrap, Arbor uses Landlock."
        python3 -m venv "$RUNNER_TEMP/arbor"
        "$RUNNER_TEMP/arbor/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    - name: Judge
      id: judge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        REQUIRE_GAIN: ${{ inputs.require-gain }}
      run: ARBOR="$RUNNER_TEMP/arbor/bin/arbor" bash "$GITHUB_ACTION_PATH/action.sh"
