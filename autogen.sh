#!/bin/sh
# Generates configure. A release tarball already has it.
set -eu
cd "$(dirname "$0")"
for tool in autoconf automake pkg-config; do
  command -v "$tool" >/dev/null || {
    echo "autogen.sh: $tool is missing: install the package $tool" >&2
    exit 1
  }
done
autoreconf --install
