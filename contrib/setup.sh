# shellcheck shell=bash
# Sourced by quickstart, check and CI: installs what is missing, and builds.
#   BUILD_DIR        where to build (default: build/ in the source tree)
#   CONFIGURE_FLAGS  more arguments for configure

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m "${BUILD_DIR:-$source_dir/build}")
build_packages=(g++ make pkg-config openmpi-bin libopenmpi-dev libevent-dev libpmix-dev libhwloc-dev
  libexpat1-dev nlohmann-json3-dev libcxxopts-dev libucx-dev libibverbs-dev)

install_packages() {
  local package missing=() sudo=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. It needs the likes of: $*"
    return
  fi
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  echo "Installing: ${missing[*]}"
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  # Old package lists may still do, so only the installation itself must succeed.
  "${sudo[@]}" apt-get -qq update || true
  if ! "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
    "${missing[@]}" >/dev/null; then
    echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
    return 1
  fi
}

# Runs a step, and shows its output only if it fails.
logged() {
  "$@" >"$build_dir/last-step.log" 2>&1 || {
    tail -n 40 "$build_dir/last-step.log" >&2
    echo "This failed: $*" >&2
    return 1
  }
}

# Every ten seconds, while the parent process lives, says how many of make's steps have begun.
show_progress() {
  local parent=$1 steps=$2 start=$SECONDS shown=$SECONDS begun
  while sleep 0.2 && kill -0 "$parent" 2>/dev/null; do
    if ((SECONDS >= shown + 10)) && begun=$(grep -E '^  [A-Z]+ +[^ ]+$' last-step.log); then
      shown=$SECONDS
      printf '  %3d s: step %d of %d, %s\n' $((SECONDS - start)) "$(wc -l <<<"$begun")" "$steps" "${begun##* }"
    fi
  done
}

# Takes make's targets.
set_up_and_build() {
  local packages=("${build_packages[@]}" autoconf automake libgtest-dev libgmock-dev)
  if [ -e /dev/kfd ] && [ ! -x /opt/rocm/bin/hipcc ]; then packages+=(hipcc libamdhip64-dev); fi
  install_packages "${packages[@]}"

  mkdir -p "$build_dir"
  cd "$build_dir" || return
  [ -x "$source_dir/configure" ] || logged "$source_dir/autogen.sh"
  if [ ! -f Makefile ] || [ "$(cat configure-flags 2>/dev/null)" != "${CONFIGURE_FLAGS:-}" ]; then
    local flags
    read -ra flags <<<"${CONFIGURE_FLAGS:-}"
    # Debugging information would add a third to the time.
    logged "$source_dir/configure" CXXFLAGS="${CXXFLAGS:--O2}" "${flags[@]}"
    sed -n '/^gpuccl /,$p' last-step.log
    echo "${CONFIGURE_FLAGS:-}" >configure-flags
  fi
  # So that a later "make install" builds in the same way.
  printf 'include %s\n' "$source_dir/config/unity.mk" Makefile >GNUmakefile
  logged make Makefile
  local steps status=0 self=$BASHPID
  steps=$(make -n "$@" | grep -c 'echo "  [A-Z]* *"') || true
  echo "Building in $build_dir"
  show_progress "$self" "$steps" &
  logged make -j"$(nproc)" "$@" || status=$?
  kill $!
  return "$status"
}
