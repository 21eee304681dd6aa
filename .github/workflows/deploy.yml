# What `make test` cannot prove without a container engine: the image, and the stacks in containers.
name: deploy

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
  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - run: deploy/up --profile simulate
      - name: The image has CPU torch, and does not run as root
        run: |
          docker run --rm --entrypoint python clickloop:local -c \
            'import os, torch; assert os.getuid() and not torch.version.cuda'
          docker image ls clickloop
      - run: .github/smoke-test
      - if: failure()
        working-directory: deploy
        run: docker compose --profile simulate logs --tail 200

  kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 25
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file deploy/Dockerfile --tag clickloop:ci .
      - run: kind create cluster && kind load docker-image clickloop:ci
      - run: deploy/local-cluster/install kind-kind --set image.tag=ci --wait --timeout 10m
      - name: Simulated customers are counted
        run: |
          api() { kubectl --namespace clickloop exec deployment/clickloop-api -- clickloop "$@"; }
          api simulate ads --customers 1000
          for _ in {1..30}; do
            api status --json | jq --exit-status '.lag == 0 and .events.counted > 1000' && exit
            sleep 2
          done
          exit 1
      - if: failure()
        run: kubectl --namespace clickloop describe pods
