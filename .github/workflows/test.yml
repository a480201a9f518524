name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # Every module and every server, each from the image that conformance/matrix/servers pins.
  all:
    name: All, Go ${{ matrix.go }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        go: [1.26.x, stable]
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          go: ${{ matrix.go }}
      # PostgreSQL with a standby has no container.
      - uses: mamba-org/setup-micromamba@v2
      - run: make servers
      - name: Test
        run: |
          mapfile -t packages < <(go list -m -f '{{.Dir}}/...')
          scripts/test.sh "${packages[@]}"

  versions:
    name: ${{ matrix.server.image }}, Go ${{ matrix.go }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        go: [1.26.x, stable]
        server:
          - {backend: POSTGRES, package: stores/postgres, image: "postgres:13.23"}
          - {backend: POSTGRES, package: stores/postgres, image: "postgres:16.11"}
          - {backend: MYSQL, package: stores/mysql, image: "mysql:8.0.44"}
          - {backend: MYSQL, package: stores/mysql, image: "mysql:8.4.7"}
          - {backend: MARIADB, package: stores/mysql, image: "mariadb:10.6.24"}
          - {backend: MARIADB, package: stores/mysql, image: "mariadb:11.8.5"}
          - {backend: SQLSERVER, package: stores/mssql, image: "mcr.microsoft.com/mssql/server:2019-CU32-ubuntu-20.04"}
          - {backend: MONGODB, package: stores/mongodb, image: "mongo:7.0.26"}
          - {backend: REDIS, package: stores/redis, image: "redis:7.4.7"}
          - {backend: RABBITMQ, package: transports/rabbitmq, image: "rabbitmq:4.1.6"}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          go: ${{ matrix.go }}
      - name: Test
        env:
          BACKEND: ${{ matrix.server.backend }}
          IMAGE: ${{ matrix.server.image }}
          PACKAGE: ${{ matrix.server.package }}
        run: env "OUTFUSE_TEST_${BACKEND}_IMAGE=$IMAGE" scripts/test.sh "./conformance/matrix/$PACKAGE"

  lint:
    name: Lint
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/setup
        with:
          go: 1.26.x
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint

  # The tests build only for the host.
  dist:
    name: Build for every platform
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          cache-dependency-path: "**/go.sum"
      - run: make dist
