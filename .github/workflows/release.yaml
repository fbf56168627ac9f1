# Needs the variables REGISTRY, REGISTRY_USER and IMAGE, and the secret REGISTRY_PASSWORD.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  laptops:
    strategy:
      matrix:
        include:
          - {runner: macos-latest, target: aarch64-apple-darwin, name: darwin-arm64}
          - {runner: macos-latest, target: x86_64-apple-darwin, name: darwin-amd64}
          - {runner: windows-latest, target: x86_64-pc-windows-msvc, name: windows-amd64, ending: .exe}
    runs-on: ${{ matrix.runner }}
    defaults:
      run: {shell: bash}
    env:
      TARGET: ${{ matrix.target }}
      ENDING: ${{ matrix.ending }}
      NAME: ${{ matrix.name }}
      # So that Windows needs no Visual C++ runtime. macOS ignores it.
      RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v4
      - run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          cargo +1.95 build --release --locked --target "$TARGET"
          cp "target/$TARGET/release/provdiag$ENDING" "provdiag-$NAME$ENDING"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.name }}
          path: provdiag-*
  release:
    needs: laptops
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
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - run: .github/pack-release dist "$GITHUB_REF_NAME" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
