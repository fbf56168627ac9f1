# Merge into k9s's plugins.yaml. It needs sh and less.
plugins:
  provdiag:
    shortCut: Shift-W
    description: Why no node
    scopes: [pods]
    command: sh
    args: [-c, 'provdiag explain --namespace="$1" --context="$2" -- "$3" 2>&1 | less', sh, $NAMESPACE, $CONTEXT, $NAME]
