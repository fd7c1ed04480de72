#cloud-config
# differs: Set-user-ID files
# - file: /opt/deep/er/setuid 755 nobody:nogroup
# + file: /opt/deep/er/setuid 4755 nobody:nogroup
# prepare: echo first >/opt/existing && ln -s existing /opt/link
# shows: /opt/existing: 2:second
# shows: file: /opt/deep/er/setuid 4755 nobody:nogroup
# shows: /opt/fetched: 1:served to me
# shows: /opt/zipped: 1:zipped
write_files:
  - {path: /opt/empty}
  - {path: /opt/link, content: "second\n", append: true, permissions: "0640"}
  - {path: /opt/deep/er/setuid, content: x, owner: "nobody:nogroup", permissions: "04755"}
  - {path: /opt/octal, content: é, permissions: 0600, owner: daemon}
  - {path: /opt/data.bin, encoding: b64, content: AP8KgA==}
  - {path: /opt/tagged.bin, content: !!binary AP8KgA==}
  - {path: /opt/zipped, encoding: gz+b64, content: H4sIAAAAAAAAA6vKLChITeECAKwAOscHAAAA}
  - {path: /opt/twice, content: "one\n"}
  - {path: /opt/twice, content: "two\n", append: true}
  - {path: /opt/fetched, source: {uri: "http://192.0.2.1/file", headers: {X-Name: me}}}
  - {path: /opt/fallback, source: {uri: "http://192.0.2.1/missing"}, content: fallback}
  - {path: /etc/skel/.welcome, content: hello}
