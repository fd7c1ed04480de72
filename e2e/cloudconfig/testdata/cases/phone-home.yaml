#cloud-config
# shows: posted: /home/i-test fqdn=from-platform.example.com hostname=from-platform instance_id=i-test pub_key_ecdsa=ecdsa-sha2-nistp256
hostname: box
phone_home:
  url: http://192.0.2.1/home/$INSTANCE_ID
  post: all
  tries: 2
