#!/bin/sh
# Usage: join-token.sh NODE KEY
# Terraform runs this at every plan, so one key must always give the same token.
set -eu
token=$(landfall-controller token create --node "$1" --idempotency-key "$2")
printf '{"token": "%s"}\n' "$token"
