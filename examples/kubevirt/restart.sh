#!/bin/sh
# Usage: restart.sh DOMAIN APP_TOKEN
set -eu
cd "$(dirname "$0")"

domain=$1 app_token=$2
token=$(landfall-controller token create --node workspace)
export domain app_token token

# shellcheck disable=SC2016 # envsubst takes the names that it is to replace
user_data=$(envsubst '$domain $app_token $token' <user-data.yaml)
printf '%s\n' "$user_data" | agent validate --strict -
printf '%s\n' "$user_data" |
	kubectl create secret generic workspace-user-data --from-file=userdata=/dev/stdin --dry-run=client -o yaml |
	kubectl apply -f -

if [ "$(kubectl get vm workspace -o 'jsonpath={.status.printableStatus}')" = Running ]; then
	virtctl restart workspace
else
	virtctl start workspace
fi
landfall-controller wait workspace --timeout 10m
