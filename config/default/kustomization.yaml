resources: [../base]
images:
  - name: provdiag
    newTag: 0.2.0
