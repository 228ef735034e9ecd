#!/bin/sh
# The bundle's program. It unpacks itself beside this file on first use.
set -eu
bundle=$(dirname "$(readlink -f "$0")")
files=$bundle/unpacked

if [ ! -d "$files" ]; then
  draft=$(mktemp -d "$bundle/unpacking.XXXXXX")
  tar -C "$draft" -xzf "$bundle/files.tar.gz"
  mv -T "$draft" "$files" 2>/dev/null || rm -rf "$draft" # Another process was faster.
fi

# Where the host's C library is too old, point the programs at the bundle's own. A move makes that necessary again.
if ! "$files/scalecast" --version >/dev/null 2>&1; then
  for program in libexec/scalecast-runtime scalecast; do
    "$files/glibc/loader" --library-path "$files/glibc:$files/lib" "$files/libexec/patchelf" \
      --set-interpreter "$files/glibc/loader" --force-rpath --set-rpath "$files/glibc:$files/lib" "$files/$program"
  done
fi

# Many GPU hosts have cuDNN and NCCL only inside PyTorch's Python packages.
for folder in $(python3 -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null || true); do
  for libraries in "$folder"/*/lib; do export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries"; done
done

exec "$files/scalecast" "$@"
