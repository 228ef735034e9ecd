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

# The bundle's own C library serves only where the host's is too old.
program=$files/bin/scalecast
"$program" --version >/dev/null 2>&1 || program=$files/glibc/scalecast

# Many GPU hosts have cuDNN and NCCL only inside PyTorch's Python packages.
for folder in $(python3 -c 'import nvidia; print(*nvidia.__path__)' 2>/dev/null || true); do
  for libraries in "$folder"/*/lib; do export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$libraries"; done
done

exec "$program" "$@"
