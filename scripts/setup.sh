# shellcheck shell=bash
# Setting up a Debian or Ubuntu machine to build xrun, for the other scripts to source.

build_packages=(g++ cmake ninja-build make pkg-config libboost-dev libcli11-dev libfmt-dev
  libhwloc-dev libpmix-dev libssh2-1-dev libssl-dev libyaml-dev nlohmann-json3-dev)
# shellcheck disable=SC2034
test_packages=(catch2 python3-pytest python3-pytest-xdist procps elfutils gdb dpkg-dev file
  bash-completion man-db zsh python3-numpy python3-yaml gfortran python3-pyte python3-tqdm
  python3-rich python3-cloudpickle python3-ipykernel python3-jupyter-client chromium
  fonts-dejavu-core)

# Trying it without leave would ask for a password, and be reported to the administrators.
may_use_sudo() {
  command -v sudo >/dev/null &&
    { [[ " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]] || sudo -nv 2>/dev/null; }
}

# install_packages NAME...: installs those that are missing, through sudo if need be.
install_packages() {
  local package missing=() as_root=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. Going on, in case the equivalents are installed: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! may_use_sudo; then
      echo "These packages are missing, and installing them takes root: ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update || return
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y --no-install-recommends "${missing[@]}"
}

install_build_packages() { install_packages "${build_packages[@]}"; }

# install_conda_environment NAME PACKAGE...: makes $XRUN_TEST_ENVS/NAME from conda-forge, unless it
# was made from these packages already. Without micromamba or leave to write there, it says so.
install_conda_environment() {
  local folder=${XRUN_TEST_ENVS:-/opt/xrun-test}
  local prefix=$folder/$1 packages=("${@:2}")
  [[ $(cat "$prefix/.complete" 2>/dev/null) != "${packages[*]}" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "There is no micromamba here, so $1 is not installed from conda-forge." >&2
  elif ! mkdir -p "$folder" 2>/dev/null || [[ ! -w $folder ]]; then
    echo "Cannot write to $folder (XRUN_TEST_ENVS), so $1 is not installed from conda-forge." >&2
  else
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge \
      "${packages[@]}"
    echo "${packages[*]}" >"$prefix/.complete"
  fi
}

# configure_build FOLDER CMAKE_OPTION...: a new folder gets Ninja and a unity build, which parses
# each header far less often. One that exists keeps what it has.
configure_build() {
  local unity=()
  [[ -f $1/CMakeCache.txt ]] || unity=(-DCMAKE_UNITY_BUILD=ON)
  CMAKE_GENERATOR=Ninja cmake "${unity[@]}" -S . -B "$@"
}
