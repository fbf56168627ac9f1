# Copy to .github/workflows. The variable PROVDIAG_REPOSITORY names the repository that releases provdiag.
name: Will the pods get nodes?
on: pull_request
permissions:
  contents: read
jobs:
  provdiag:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: base
      - name: Install provdiag
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ vars.PROVDIAG_REPOSITORY }}
        run: gh release download --pattern provdiag-linux-amd64.tar.gz --output - | sudo tar -xz -C /usr/local/bin provdiag
      - run: provdiag check -f manifests --baseline base/manifests --prune --new-only -o github
