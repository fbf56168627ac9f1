apiVersion: v2
name: provdiag
description: Says why a pod on AKS is Pending and no node comes
version: 0.1.0
appVersion: 0.1.0
