apiVersion: v2
name: provdiag
description: Says why a pod on AKS is Pending and no node comes
version: 0.2.0
appVersion: 0.2.0
