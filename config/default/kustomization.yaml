resources: [../base]
images:
  - name: provdiag
    newTag: 0.1.0
