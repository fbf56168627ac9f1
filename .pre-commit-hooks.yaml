- id: provdiag-check
  name: provdiag check
  description: Finds manifests whose pods would get no node
  language: rust
  entry: provdiag check
  # A pool and its workloads are judged together, so the hook takes folders and not the changed files.
  args: [--filename, manifests]
  pass_filenames: false
  files: \.(ya?ml|json)$
