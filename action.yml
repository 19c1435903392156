name: Arbor judge
description: Checks that a pull request is really better than its base, on held-out data and beyond noise.
inputs:
  base:
    description: >-
      The branch, tag or commit to beat. The evaluator and the settings are its own.
      By default, the commit into which GitHub merged the pull request.
    default: ""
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
    - name: Get a Python for Arbor, and leave the project's on PATH
      id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install Arbor, apart from the project's own packages
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/arbor"
        "$RUNNER_TEMP/arbor/bin/pip" install --quiet -c "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    - name: Install the sandbox
      shell: bash
      run: |
        works() { bwrap --unshare-all --ro-bind / / true 2> /dev/null; }
        works || { sudo apt-get update -qq; sudo apt-get install -y -qq bubblewrap; } || true
        # Ubuntu 24.04 lets bubblewrap run only with this AppArmor profile.
        works || {
          sudo apt-get install -y -qq apparmor-profiles &&
            sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict
        } || true
        works || echo "::warning::bubblewrap can't run here, so Arbor uses Landlock, where multiprocessing fails."
    - name: Judge
      id: judge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base || github.event.merge_group.base_sha }}
        HEAD: ${{ inputs.head }}
        REQUIRE_GAIN: ${{ inputs.require-gain }}
      run: ARBOR="$RUNNER_TEMP/arbor/bin/arbor" bash "$GITHUB_ACTION_PATH/action.sh"
