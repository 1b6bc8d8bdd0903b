#!/usr/bin/env bash
# Installs on Debian 12 what the tests need beyond Go. It starts no service, and skips what is already there.
#
#   install.sh lint      golangci-lint
#   install.sh base      registries, stores and clients, for `make e2e` (the default)
#   install.sh cluster   Kubernetes, containerd and Helm
#   install.sh all       all of these
#
# Programs that Debian lacks go to $E2E_TOOLS, by default ~/.cache/registry-gate/tools.
set -euo pipefail

tools=${E2E_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/registry-gate/tools}

die() {
  echo "install.sh: $*" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

debian() {
  local package missing=() policy=/usr/sbin/policy-rc.d
  for package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} != 0 ] || return 0
  # Debian starts a service as it installs it, unless this program exits 101.
  if [ ! -e $policy ]; then
    trap 'as_root rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' | as_root tee $policy >/dev/null
    as_root chmod +x $policy
  fi
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# conda DIR NAME=VERSION...
conda() {
  local prefix=$tools/$1 spec missing=()
  shift
  for spec; do
    compgen -G "$prefix/conda-meta/${spec/=/-}-*.json" >/dev/null || missing+=("$spec")
  done
  [ ${#missing[@]} != 0 ] || return 0
  command -v micromamba >/dev/null ||
    die "micromamba is needed to install ${missing[*]} from conda-forge: put it on PATH and run this again"
  local verb=create
  [ ! -d "$prefix/conda-meta" ] || verb=install
  micromamba "$verb" -y -q -p "$prefix" -c conda-forge "${missing[@]}" >/dev/null
}

azurite() {
  local version=3.35.0
  ! grep -qs "\"version\": \"$version\"" "$tools/azurite/node_modules/azurite/package.json" || return 0
  command -v npm >/dev/null || die "Node.js and npm are needed to install Azurite: put them on PATH and run this again"
  npm install --prefix "$tools/azurite" --no-audit --no-fund --loglevel=error "azurite@$version" >/dev/null
}

group=${1:-base}
case $group in
lint | base | cluster | all) ;;
*) die "usage: install.sh [base|cluster|lint|all]" ;;
esac
wants() { [ "$group" = all ] || [ "$group" = "$1" ]; }

packages=()
if wants base; then
  packages+=(curl docker-registry skopeo prometheus redis-server nginx-light wrk chromium fonts-dejavu-core)
fi
if wants cluster; then
  packages+=(containerd runc containernetworking-plugins busybox-static etcd-server iptables iproute2 jq openssl)
fi

# One after another, as micromamba locks its package cache.
conda_forge() {
  local base=()
  if wants base; then base+=(minio-server=2025.01.20.14.49.07 minio-client=2025.08.13.08.35.41); fi
  if wants base || wants lint; then conda base "${base[@]}" golangci-lint=2.12.2; fi
  if wants cluster; then
    conda kube kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3
    conda helm3 kubernetes-helm=3.19.0
    conda helm4 kubernetes-helm=4.2.0
  fi
}

mkdir -p "$tools"
jobs=()
debian "${packages[@]}" &
jobs+=($!)
conda_forge &
jobs+=($!)
if wants base; then
  azurite &
  jobs+=($!)
fi

failed=0
for job in "${jobs[@]}"; do
  wait "$job" || failed=1
done
[ $failed = 0 ] || die "not everything was installed: see above"
echo "$group: installed; tools are in $tools"
