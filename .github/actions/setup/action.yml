name: Set up
description: Installs Go, and the programs that the tests run on the host.

inputs:
  go:
    description: The version of Go.
    required: true

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: ${{ inputs.go }}
        cache-dependency-path: "**/go.sum"
    - shell: bash
      run: |
        sudo apt-get update -qq
        sudo apt-get install -y -qq --no-install-recommends pgbouncer postgresql-client kcat prometheus nginx
        # The tests take the first browser that starts with its sandbox. The runner's chromium can't, since
        # Ubuntu 24.04 allows that only under an AppArmor profile, which Chrome and Chromium's snap have.
        command -v google-chrome || sudo apt-get install -y -qq chromium-browser
        # Without Docker, MS SQL would be skipped and not failed.
        docker version
