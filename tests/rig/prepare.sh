#!/bin/bash
# Unpacks QEMU, the distribution's kernel and v4l2loopback under build/rig, and makes the guest's initramfs.
# Nothing is installed on the host. Needs no root: only apt, a C compiler and scripts/packages/test.txt.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

here=$(cd "$(dirname "$0")" && pwd)
rig=$(cd "$here/../.." && pwd)/build/rig
stamp=$(cat "$here/prepare.sh" "$here/init.sh" | sha256sum)
[ "$(cat "$rig/ready" 2>/dev/null)" = "$stamp" ] && exit 0

if [ "$(dpkg --print-architecture)" != amd64 ]; then
    echo "The V4L2 rig needs an amd64 host, so its test will not run here."
    exit 0
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Package lists of our own, since the host's may be missing, or name a kernel that has left the archive.
mkdir -p "$scratch"/{lists,cache/archives}/partial
export APT_CONFIG=$scratch/apt.conf
printf '%s "%s";\n' Dir::State::Lists "$scratch/lists" Dir::Cache "$scratch/cache" APT::Sandbox::User "$(id -un)" \
    Acquire::Retries 2 Acquire::Languages none >"$APT_CONFIG"
# One broken third-party source fails the update, yet need not stop us.
apt-get -qq update || true

# The packages that $1 depends on directly, of those whose names match $2.
depends() {
    apt-cache depends --important "$1" | sed -n 's/^ *|\?Depends: //p' | grep -E "$2" || true
}

if apt-cache show linux-image-amd64 2>/dev/null | grep '^Package:' >/dev/null; then
    flavour=amd64 # Debian
else
    flavour=generic # Ubuntu
fi
image=$(depends "linux-image-$flavour" '^linux-image-[0-9]' | sed -n 1p)
if [ -z "$image" ]; then
    echo "error: apt knows no linux-image-$flavour" >&2
    exit 1
fi
kernel=${image#linux-image-}

# Ubuntu ships the modules apart from the image, and both split the headers into several packages.
mapfile -t packages < <({
    printf '%s\n' "$image" "linux-headers-$kernel" v4l2loopback-dkms busybox-static
    for package in "linux-image-$flavour" "$image" "linux-headers-$kernel"; do
        depends "$package" '^linux-(modules|binary|base|kbuild|headers)-.*[0-9]'
    done
    printf '%s\n' qemu-system-x86 qemu-system-common qemu-system-data seabios
    apt-get --simulate install --no-install-recommends qemu-system-x86 | awk '$1 == "Inst" { print $2 }'
} | sort -u)

root=$rig/root
rm -rf "$rig"
mkdir -p "$rig/debs" "$root/usr/lib" "$root/usr/bin"
# Packages use /lib or /usr/lib, according to their age.
ln -s usr/lib "$root/lib"
ln -s usr/bin "$root/bin"
echo "Unpacking QEMU and Linux $kernel under $rig"
(cd "$rig/debs" && apt-get -qq download "${packages[@]}")
for deb in "$rig"/debs/*.deb; do
    dpkg-deb --fsys-tarfile "$deb" | tar -x -C "$root" --keep-directory-symlink --exclude=./usr/share/doc
done
rm -r "$rig/debs"

# The kernel's makefiles can't stand a space in a path, so the module is built in a copy.
cp -a "$root"/usr/src "$scratch/src"
ln -s "$root/usr/lib" "$scratch/lib"
headers=$scratch/src/linux-headers-$kernel
sed -i --follow-symlinks "s|/usr/src/|$scratch/src/|g" "$headers/Makefile"
loopback=$(echo "$scratch"/src/v4l2loopback-*)
if ! env -u MAKEFLAGS make -C "$headers" M="$loopback" CC=gcc CONFIG_DEBUG_INFO_BTF_MODULES= modules >"$rig/module.log" 2>&1; then
    cat "$rig/module.log" >&2
    exit 1
fi
install -D "$loopback/v4l2loopback.ko" "$root/lib/modules/$kernel/updates/v4l2loopback.ko"
depmod -b "$root" "$kernel"

# The initramfs holds just what it takes to mount the host's files, numbered in the order of loading.
initramfs=$scratch/initramfs
mkdir -p "$initramfs"/{bin,dev,modules}
cp "$root/usr/bin/busybox" "$initramfs/bin/"
install "$here/init.sh" "$initramfs/init"
number=100
modprobe -C /dev/null -d "$root" -S "$kernel" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
    sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | awk '!seen[$0]++' | while read -r module; do
    case $module in
    *.xz) xz -dc "$module" ;;
    *.zst) zstd -qdc "$module" ;;
    *) cat "$module" ;;
    esac >"$initramfs/modules/$((number++)).ko"
done
(cd "$initramfs" && find . | cpio --quiet -o -H newc) >"$rig/initramfs"
ln -s "root/boot/vmlinuz-$kernel" "$rig/kernel"
echo "$stamp" >"$rig/ready"
