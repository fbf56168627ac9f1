# Needs the variables REGISTRY, REGISTRY_USER and IMAGE, and the secret REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Push the image, and take the binaries from it
        env:
          IMAGE: ${{ vars.IMAGE }}
        run: |
          build=(docker buildx build --platform "linux/amd64,linux/arm64")
          "${build[@]}" --tag "$IMAGE:${GITHUB_REF_NAME#v}" --push .
          "${build[@]}" --output "type=local,dest=$RUNNER_TEMP/image" .
          mkdir dist
          for arch in amd64 arm64; do cp "$RUNNER_TEMP/image/linux_$arch/provdiag" "dist/provdiag-linux-$arch"; done
          helm package config/chart --destination dist
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
