name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      # The tests run a binary of their own, at a path that no AppArmor profile names.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The black-box tests need Linux. Here every other test runs, and the drill tries the daemon and Seatbelt.
  macos:
    runs-on: macos-latest
    defaults:
      run:
        # Named, so that a failure before a pipe fails the step.
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Drill
        run: cargo run --locked -- drill --auto | tee drill.txt
      # Where Seatbelt does not work, the drill goes on unconfined and passes.
      - name: Check that the drill was confined
        run: if grep unconfined drill.txt; then exit 1; fi
      - name: Portable tests
        if: ${{ !cancelled() }}
        run: cargo test --locked --no-fail-fast
      - name: Clippy
        if: ${{ !cancelled() }}
        run: cargo clippy --locked --all-targets -- -D warnings
