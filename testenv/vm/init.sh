#!/bin/busybox sh
# The guest's first process. If it ends early the kernel panics, and the run fails.
set -e
/bin/busybox mkdir -p /busybox /proc /sys /dev /tmp /run /var
/bin/busybox --install -s /busybox
export PATH=/sbin:/bin:/busybox HOME=/tmp CI=true
ln -s /run /var/run
ln -s busybox /bin/sh
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
ip link set lo up
for module in /modules/*; do
	insmod "$module"
done
echo "Linux $(uname -rm)"

result=passed

# run PACKAGE FLAG... runs a package's tests beside its testdata.
run() {
	package=$1
	shift
	cd "/tests/$package"
	if ./test "$@"; then
		printf 'ok\t%s\n' "$package"
	else
		printf 'FAIL\t%s\n' "$package"
		result=failed
	fi
}
. /tests/plan

echo "weir-vm: $result"
stty onlcr # Changes nothing, but waits until the console has sent everything.
echo 0 >/proc/sys/kernel/printk
reboot -f
