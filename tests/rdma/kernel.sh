# shellcheck shell=bash
# The guest's kernel and initramfs. Debian's package is unpacked, since installing it would run the
# hooks that change how this machine boots.

# rdma_rxe asks for crc32 only when an adapter is added, so no dependency names it.
readonly guest_modules=(virtio_pci 9pnet_virtio 9p overlay veth bridge crc32_generic rdma_rxe)

download_kernel() {
  local package
  package=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '/Depends: linux-image-/ {print $2}')
  [[ $package ]] && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package"
}

# Takes vmlinuz and the modules, numbered in the order of loading, out of the package in this folder.
unpack_kernel() {
  local version module place=10
  dpkg-deb --extract ./*.deb package && version=$(ls package/lib/modules) &&
    depmod --basedir package "$version" && mkdir modules &&
    modprobe --dirname package --set-version "$version" --config /dev/null --show-depends \
      --all "${guest_modules[@]}" >order || return 1
  while read -r module; do
    mv "$module" "modules/$((place++))-${module##*/}" || return 1
  done < <(awk '$1 == "insmod" && !seen[$2]++ {print $2}' order)
  mv package/boot/vmlinuz-* vmlinuz && rm -r package order ./*.deb
}

# need_kernel FOLDER
need_kernel() (
  [[ ! -e $1/vmlinuz ]] || return 0
  [[ ! ${RINGFENCE_NO_INSTALL:-} ]] && have apt-get || return 1
  say "Unpacking Debian's kernel into $1"
  rm -rf "$1" && mkdir -p "$1" && cd "$1" || return 1
  { download_kernel || { as_root apt-get -qq update && download_kernel; }; } && unpack_kernel
)

# pack_initramfs KERNEL_FOLDER INIT FOLDER: prints the archive of FOLDER, with what it takes to boot.
pack_initramfs() (
  cd "$3" || return 1
  cp -r "$1/modules" "$2" "$(command -v busybox)" .
  # Where BusyBox was there already, it may not be the static one.
  { ldd busybox 2>/dev/null || true; } | awk '{for (i = 1; i <= NF; ++i) if ($i ~ /^\//) print $i}' |
    xargs -r cp --parents -t .
  find . | busybox cpio -o -H newc 2>/dev/null
)
