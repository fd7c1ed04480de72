#!/bin/sh
# Made by "agent wrap": has cloud-init install Landfall and hand this boot over to it.
if [ "$1" = guard ]; then
	for path in @PATHS@; do
		mountpoint -q "$path" || { mkdir -p "$path" && mount -o bind,ro "$path" "$path"; }
	done
	exit 0
fi
marks=/var/lib/cloud/instance/sem
unpacked() { [ "$(readlink /usr/bin/cloud-init)" = agent ]; }
if [ -e $marks/landfall_removed ] || unpacked; then exit 0; fi
exec >>/var/log/cloud-init-output.log 2>&1
set -- $marks/config_*
[ -e "$1" ] || : >$marks/landfall_pending
if [ -e /etc/debian_version ]; then
	format=deb install='dpkg -i' services=sysinit.target
else
	format=rpm install='rpm -U --nosignature --replacepkgs' services=
fi

# cloud-init ignores a boothook's failure, but names a script that fails in its error.
fail() {
	script=/var/lib/cloud/scripts/per-boot/landfall-not-installed-$1
	why="Landfall was not installed, so the user-data was not applied and its volumes' folders are read-only: $2. A reboot tries again."
	printf '#!/bin/sh\nrm "$0"\necho "%s"\nexit 1\n' "$why" >"$script"
	chmod +x "$script"
	mkdir -p /run/motd.d && echo "$why" >/run/motd.d/landfall
	printf '\ncloud_%s_modules: [%s]' init 'users_groups, ssh' config set_passwords final scripts_per_boot >>/run/cloud-init/cloud.cfg
	# Once the default user has its keys, and before anyone can write.
	systemd-run --no-block -p Type=oneshot -p DefaultDependencies=no -p 'After=cloud-init.service cloud-init-network.service' \
		-p "Before=$services network-online.target systemd-user-sessions.service ssh.service sshd.service" /bin/sh "$0" guard
	exit 1
}

case $(cut -d: -f1 /var/lib/cloud/instance/datasource | sed 's/^DataSource//') in
NoCloud* | ConfigDrive | LXD | DigitalOcean | Azure | VMware | GCE* | OpenStack* | Vultr | Scaleway | Hetzner | Oracle | Akamai* | Ec2*) ;;
*) fail unknown-platform "Landfall cannot read this platform" ;;
esac
case $format-$(uname -m) in
@PACKAGES@
*) fail no-package "SHA256SUMS had no $format for $(uname -m)" ;;
esac

download=/run/cloud-init/landfall.$format
if command -v curl >/dev/null; then
	curl -fsSLg --connect-timeout 10 --max-time 300 --retry 5 --retry-max-time 120 --retry-connrefused -o $download "$url"
else
	wget -q --timeout=30 --tries=6 --retry-connrefused -O $download "$url"
fi || fail download-failed "the download failed; check the URL, and that the image has curl or wget"
echo "$sum  $download" | sha256sum -c --status || fail wrong-checksum "the package does not have the sum that SHA256SUMS gave"

# Offline, so that systemd keeps cloud-init's units, and the boot goes on waiting for them.
file=/var/lib/cloud/landfall-install.$format
run="export DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1; $install $file && systemctl enable landfall && sync && rm $file"
# A power cut may leave neither provisioner whole. Then this unit finishes the install.
unit=/etc/systemd/system/landfall-install.service
cat >$unit <<EOT && systemctl --no-reload enable $unit && cp $download $file.new && sync && mv $file.new $file && sync &&
[Unit]
ConditionPathExists=$file
DefaultDependencies=no
After=systemd-remount-fs.service
RequiresMountsFor=/var/lib/cloud /var/log /var/tmp
Wants=network-pre.target
Before=sysinit.target network-pre.target cloud-init-main.service cloud-init-local.service landfall.service
[Service]
Type=oneshot
ExecStart=-/bin/sh -c '$run'
ExecStart=/usr/bin/agent take-over --detached
[Install]
WantedBy=sysinit.target
EOT
	sh -c "$run" || unpacked || { rm -f $file*; fail install-failed "$install failed"; }
exec /usr/bin/agent take-over
