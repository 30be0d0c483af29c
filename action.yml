name: onnxfit
description: Find faults in ONNX models, and say whether those that a pull request changes can replace the old ones.
inputs:
  paths:
    description: Models and folders, separated by spaces.
    default: .
  lint:
    description: Whether to run `onnxfit lint`.
    default: "true"
  args:
    description: More options for `onnxfit lint`, such as `--target tensorrt`.
    default: ""
  diff:
    description: Whether to run `onnxfit diff` on each model that has changed since `base`.
    default: "false"
  diff-args:
    description: More options for `onnxfit diff`, such as `--verify`.
    default: ""
  base:
    description: The commit to compare with. Outside a pull request there is none, unless you give one.
    default: ${{ github.event.pull_request.base.sha }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with: {python-version: "3.12", update-environment: false}
    # In an environment of its own, so that the job's Python and its onnx stay as they are.
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        home="$RUNNER_TEMP/onnxfit"
        if [ "$RUNNER_OS" = Windows ]; then scripts="$home/Scripts" suffix=.exe; else scripts="$home/bin" suffix=; fi
        "$PYTHON" -m venv "$home"
        "$scripts/python$suffix" -m pip install --quiet "$GITHUB_ACTION_PATH"
        mkdir -p "$home/command"
        cp "$scripts/onnxfit$suffix" "$home/command"
        echo "$home/command" >> "$GITHUB_PATH"
        echo "python=$scripts/python$suffix" >> "$GITHUB_OUTPUT"
    - id: lint
      if: inputs.lint == 'true'
      shell: bash
      env:
        PYTHONUTF8: "1"
        ARGUMENTS: ${{ inputs.args }} ${{ inputs.paths }}
      run: xargs onnxfit lint --jobs 0 --format github <<< "$ARGUMENTS"
    - id: diff
      if: ${{ !cancelled() && steps.install.outcome == 'success' && inputs.diff == 'true' && inputs.base != '' }}
      shell: bash
      env:
        PYTHONUTF8: "1"
        PYTHON: ${{ steps.install.outputs.python }}
        BASE: ${{ inputs.base }}
        MODELS: ${{ inputs.paths }}
        OPTIONS: ${{ inputs.diff-args }}
      run: '"$PYTHON" "$GITHUB_ACTION_PATH/tools/diff_changed_models.py"'
