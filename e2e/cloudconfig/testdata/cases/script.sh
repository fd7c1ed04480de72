#!/bin/bash
# shows: order: 1 /var/lib/cloud/instance/scripts/part-001 root
echo "$0 $(whoami)" >>/var/tmp/order
