name: jumar verify
description: Run the tests on a pull request, and report how far they prove its change.
inputs:
  base:
    description: The commit to compare with.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  check:
    description: The test command. By default, the one that the project declares.
    default: auto
  require:
    description: Fail below this level of evidence, proven or covered. By default only the verdict decides.
    default: ""
  flags:
    description: More flags for jumar verify, separated by spaces.
    default: ""
  token:
    description: The token that posts the report as a comment. With none, the report is only in the job summary.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - name: Install jumar
      shell: bash
      run: |
        python3 -m venv "$RUNNER_TEMP/jumar"
        "$RUNNER_TEMP/jumar/bin/pip" install --quiet --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    - name: Verify the change
      id: verify
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        CHECK: ${{ inputs.check }}
        REQUIRE: ${{ inputs.require }}
        FLAGS: ${{ inputs.flags }}
      run: |
        read -ra flags <<< "$FLAGS"
        code=0
        "$RUNNER_TEMP/jumar/bin/jumar" verify --yes --output-format markdown --check "$CHECK" \
          ${REQUIRE:+--require "$REQUIRE"} "${flags[@]}" -- "$BASE" > "$RUNNER_TEMP/jumar.md" || code=$?
        cat "$RUNNER_TEMP/jumar.md" >> "$GITHUB_STEP_SUMMARY"
        echo "code=$code" >> "$GITHUB_OUTPUT"
    - name: Post the report
      if: github.event.pull_request && inputs.token
      shell: bash
      env:
        TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: python3 -I "$GITHUB_ACTION_PATH/scripts/post_report.py" "$RUNNER_TEMP/jumar.md"
    - name: Give the result
      shell: bash
      env:
        CODE: ${{ steps.verify.outputs.code }}
      run: exit "$CODE"
