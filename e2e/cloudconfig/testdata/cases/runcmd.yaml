#cloud-config
# shows: order: 2 /opt carried 127
# shows: order: 4 it's $literal; `text`
# shows: output: shown on both streams
# shows: result: status: done
output: {all: "| tee -a /var/log/cloud-init-output.log"}
runcmd:
  - echo "$0 $PWD $(umask) ${INSTANCE_ID-no id} $(cat)" >>/var/tmp/order
  - cd /opt
  - export NAME=carried
  - no-such-program
  - echo "$PWD $NAME $?" >>/var/tmp/order
  - if true; then
  - cat >>/var/tmp/order <<EOF
  - in a here-document
  - EOF
  - fi
  - [sh, -c, 'echo "$1" >>/var/tmp/order', sh, "it's $literal; `text`"]
  - [touch, 42]
  - echo shown on stdout; echo shown on both streams >&2
final_message: shown at the end
