#!/usr/bin/env bash
# Runs `edgecount run --camera 0` on the kernel's vivid test camera, in QEMU, and unplugs it half way.
# It needs x86-64 Debian with qemu-system-x86, busybox-static, cpio, kmod and v4l-utils, and .venv.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends/ {print $2}')" 2>/dev/null
dpkg-deb --extract ./*.deb kernel
version="$(basename kernel/lib/modules/*)"
depmod --basedir kernel "$version"
mkdir -p root/{bin,host,modules}
cp "$(command -v busybox)" root/bin/
modprobe --dirname kernel --set-version "$version" --all --show-depends virtio_pci 9pnet_virtio 9p vivid |
    awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r module; do
    cp "$module" root/modules/
    basename "$module" >>root/order
done

cat >root/check <<CHECK
export TERM=dumb PATH="$checkout/.venv/bin:/usr/bin:/usr/sbin:/bin" HOME=/tmp PYTHONPATH="$checkout"
cd /tmp
wait_for() { until grep -qs "\$1" log.jsonl; do sleep 1; kill -0 \$run || exit; done; }
v4l2-ctl --set-ctrl horizontal_movement=4,osd_text_mode=0
python -m edgecount run --camera 0 --exposure 2
python -m edgecount run --camera 0 --gain 60 --backend onnxruntime --input-size 64 --record --jsonl log.jsonl --out row --json &
run=\$!
wait_for '"frame": [1-9][0-9]'
v4l2-ctl --get-fmt-video --get-parm --get-ctrl gain,gain_automatic
v4l2-ctl --set-ctrl disconnect=1
wait_for '"kind": "source"'
wait_for '"kind": "reconnected"' # vivid comes back once its last user has let go
sleep 10
kill -TERM \$run
wait \$run && echo "The run stopped cleanly."
v4l2-ctl --get-ctrl gain,gain_automatic
python -m edgecount run row --backend onnxruntime --input-size 64
CHECK
cat >root/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install /bin
for module in $(cat /order); do
    [ "$module" = vivid.ko ] && options="n_devs=1 node_types=1 num_inputs=1 input_types=0"
    insmod "/modules/$module" $options
done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
mount -t proc none /host/proc
mount -t sysfs none /host/sys
mount -t devtmpfs none /host/dev
mount -t tmpfs -o size=2g none /host/tmp
cp /check /host/tmp
chroot /host /bin/bash /tmp/check
poweroff -f
INIT
chmod +x root/init
(cd root && find . | cpio --quiet --create --format newc) >initrd
timeout 1200 qemu-system-x86_64 -cpu max -m 4G -smp 2 -nographic -nic none -no-reboot -kernel kernel/boot/vmlinuz-* -initrd initrd \
    -append 'console=ttyS0 quiet panic=-1' -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap </dev/null
