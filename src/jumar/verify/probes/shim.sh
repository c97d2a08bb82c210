#!/bin/sh
# Stands in for python, pytest or node, to put the probe back where the check has replaced its variable.
shims=${0%/*}
probes=${shims%/*}

rest=":$PATH:"
while :; do
    case $rest in
    *":$shims:"*) rest="${rest%%":$shims:"*}:${rest#*":$shims:"}" ;;
    *) break ;;
    esac
done
rest=${rest#:}
PATH=${rest%:}

if [ -n "${JUMAR_TEST_RECORDS-}" ]; then
    case ":${PYTHONPATH-}:" in
    *":$probes/python:"*) ;;
    *) export PYTHONPATH="$probes/python${PYTHONPATH:+:$PYTHONPATH}" ;;
    esac
    case ${NODE_OPTIONS-} in
    *"$JUMAR_NODE_PROBE"*) ;;
    *) export NODE_OPTIONS="$JUMAR_NODE_PROBE${NODE_OPTIONS:+ $NODE_OPTIONS}" ;;
    esac
fi
exec "${0##*/}" "$@"
