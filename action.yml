name: Zonewise gate
description: Fails a pull request that makes the zone placement of Kubernetes workloads worse
inputs:
  manifests:
    description: Files or folders with the rendered manifests, one on each line
    required: true
  base:
    description: The same before the change, one on each line. Without it, they are compared with the cluster as it is
    default: ""
  against:
    description: A file from `zonewise cluster snapshot`, or saved kubectl output. Without it, an ideal cluster
    default: ""
  namespace:
    description: For manifests that name none
    default: default
  fail-on:
    description: The least severity that fails, which is critical, warning or info
    default: warning
  sarif:
    description: A file to write SARIF to as well
    default: ""
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      id: python
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install Zonewise
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/zonewise"
        "$RUNNER_TEMP/zonewise/bin/pip" install --quiet --constraint "$GITHUB_ACTION_PATH/requirements.txt" "$GITHUB_ACTION_PATH"
    - name: Gate
      shell: bash
      # Inputs reach the script as variables, so that none can be taken for a command.
      env:
        MANIFESTS: ${{ inputs.manifests }}
        BASE: ${{ inputs.base }}
        AGAINST: ${{ inputs.against }}
        NAMESPACE: ${{ inputs.namespace }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF: ${{ inputs.sarif }}
      run: |
        flags=("--namespace=$NAMESPACE" "--fail-on=$FAIL_ON" "--also=markdown=$RUNNER_TEMP/zonewise.md")
        files=()
        while IFS= read -r path; do if [ -n "$path" ]; then files+=("$path"); fi; done <<< "$MANIFESTS"
        while IFS= read -r path; do if [ -n "$path" ]; then flags+=("--base=$path"); fi; done <<< "$BASE"
        if [ -n "$AGAINST" ]; then flags+=("--against=$AGAINST"); fi
        if [ -n "$SARIF" ]; then flags+=("--also=sarif=$SARIF"); fi
        status=0
        "$RUNNER_TEMP/zonewise/bin/zonewise" gate -o github "${flags[@]}" -- "${files[@]}" || status=$?
        if [ "$status" -le 1 ]; then cat "$RUNNER_TEMP/zonewise.md" >> "$GITHUB_STEP_SUMMARY"; fi
        exit "$status"
