#!/bin/sh
# Install or upgrade edgeid as a system service on Raspberry Pi OS or Debian.
#
#   sudo deploy/install.sh [FLAGS OF `edgeid setup`]
#   sudo deploy/install.sh --uninstall      keeps the data directory and settings
#   sudo deploy/install.sh --purge          deletes them too
set -eu
umask 022

source_directory=$(cd "$(dirname "$0")/.." && pwd)
install_directory=/opt/edgeid
unit_file=/etc/systemd/system/edgeid.service
system_python=/usr/bin/python3

exit_with_error() {
    echo "install.sh: $*" >&2
    exit 1
}

# systemd is not running in an image or a chroot; the unit then starts at the first boot.
run_if_booted() {
    [ ! -d /run/systemd/system ] || "$@"
}

# `uname -m` is insufficient: 32-bit Pi OS boots a 64-bit kernel on a Pi 4 or 5.
is_32_bit() {
    [ "$(getconf LONG_BIT)" = 32 ]
}

is_version_at_least() {
    printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet
}

# Print the system's Python version. If none is installed, print the one that apt would install.
get_system_python_version() {
    if [ -x "$system_python" ]; then
        "$system_python" --version | cut -d ' ' -f 2
    else
        LC_ALL=C apt-cache policy python3 | sed -n 's/^ *Candidate: \([0-9.]*\).*/\1/p'
    fi
}

# Print "system" or "uv", or exit if neither can provide a supported Python. Modifies nothing.
select_python_provider() {
    minimum_version=$(
        sed -n 's/^requires-python = ">=\(.*\)"$/\1/p' "$source_directory/pyproject.toml"
    )
    system_version=$(get_system_python_version)
    if is_version_at_least "$system_version" "$minimum_version"; then
        echo system
    # uv has no Python for ARMv6, selects by the kernel's architecture, and piwheels builds only
    # for the system's Python, so 32-bit systems are excluded.
    elif ! is_32_bit && grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
        echo uv
    else
        exit_with_error "Python >= $minimum_version is required, but $system_python is" \
            "${system_version:-missing}, and another can be downloaded only on 64-bit Bookworm;" \
            "upgrade to Trixie or later. Nothing was changed"
    fi
}

install_packages() {
    apt-get update -qq
    packages="ca-certificates libportaudio2 libsndfile1 openssl procps python3-venv sudo systemd"
    # On 32-bit systems some libraries have no wheel and are compiled from source.
    ! is_32_bit ||
        packages="$packages build-essential cmake libffi-dev libopenblas-dev python3-dev"
    # shellcheck disable=SC2086
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages
}

# Download the Python of .python-version into $venv, and set $python to its executable. There the
# sandboxed service can read it, and it is deleted together with the environment that uses it.
download_python() {
    version=$(cat "$source_directory/.python-version")
    "$system_python" -m venv "$venv/uv"
    "$venv/uv/bin/pip" install --quiet --only-binary :all: uv
    export UV_PYTHON_INSTALL_DIR="$venv/python" UV_NO_CACHE=1 UV_SYSTEM_CERTS=1
    # The service cannot write bytecode, because its file system is read-only.
    "$venv/uv/bin/uv" python install --no-bin --compile-bytecode "$version" ||
        exit_with_error "cannot download Python $version; check the network, or set" \
            "UV_PYTHON_INSTALL_MIRROR, and rerun. Any installed version of edgeid is unchanged"
    python=$("$venv/uv/bin/uv" python find --system --managed-python "$version")
    rm -rf "$venv/uv" "$venv/python/.lock" # uv's lock file is world-writable
}

# Install edgeid into a new $venv beside the current one, so a failure leaves the service running.
build_venv() {
    mkdir -p "$install_directory"
    venv=$(mktemp -d "$install_directory/venv.XXXXXX")
    trap 'rm -rf "$venv"' EXIT
    trap 'exit 130' HUP INT TERM
    chmod 755 "$venv"
    python=$system_python
    [ "$python_provider" = system ] || download_python
    "$python" -m venv "$venv"
    if is_32_bit; then
        "$venv/bin/python" "$source_directory/deploy/requirements_32_bit.py" \
            >"$venv/requirements.txt"
        "$venv/bin/pip" install --quiet --prefer-binary --requirement "$venv/requirements.txt"
        "$venv/bin/pip" install --quiet --no-deps "$source_directory"
    else
        "$venv/bin/pip" install --quiet --prefer-binary "$source_directory"
    fi
    "$venv/bin/edgeid" info built-in >/dev/null
    trap - EXIT HUP INT TERM
}

# Make $venv the current version, and delete all others.
switch_venv() {
    [ ! -e "$unit_file" ] || run_if_booted systemctl stop edgeid
    ln -sfn "$venv" "$install_directory/current"
    find "$install_directory" -maxdepth 1 -name 'venv.*' ! -path "$venv" -exec rm -rf {} +
    install -m 755 "$source_directory/deploy/edgeid" /usr/local/bin/edgeid
}

install_service() {
    id edgeid >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/edgeid --shell /usr/sbin/nologin edgeid
    install -d -m 700 -o edgeid -g edgeid /var/lib/edgeid
    install -d -m 755 /etc/edgeid
    install -d -m 700 /etc/edgeid/secrets
    is_upgrade=true
    if [ ! -e /etc/edgeid/settings.yaml ]; then
        is_upgrade=false
        install -m 644 "$source_directory/deploy/settings.yaml" /etc/edgeid/settings.yaml
    fi
    install -m 644 "$source_directory/systemd/edgeid.service" "$unit_file"
    run_if_booted systemctl daemon-reload
    systemctl enable --quiet edgeid
}

uninstall_service() {
    if [ -e "$unit_file" ]; then
        run_if_booted systemctl stop edgeid
        systemctl disable --quiet edgeid
    fi
    rm -rf "$install_directory" "$unit_file" /usr/local/bin/edgeid
    run_if_booted systemctl daemon-reload
}

[ "$(id -u)" = 0 ] || exit_with_error "root privileges are required; rerun with sudo"
case "${1:-}" in
--uninstall)
    uninstall_service
    echo "Uninstalled edgeid. Enrolled speakers remain in /var/lib/edgeid; --purge deletes them."
    ;;
--purge)
    uninstall_service
    rm -rf /var/lib/edgeid /etc/edgeid
    ! id edgeid >/dev/null 2>&1 || userdel edgeid
    echo "Uninstalled edgeid, and deleted its enrolled speakers and settings."
    ;;
*)
    python_provider=$(select_python_provider)
    install_packages
    build_venv
    switch_venv
    install_service
    setup_status=0
    if [ $# -gt 0 ] || ! $is_upgrade; then
        /usr/local/bin/edgeid setup "$@" || setup_status=$?
    fi
    run_if_booted systemctl start edgeid
    [ $setup_status = 0 ] || exit_with_error "edgeid is installed, but setup exited with" \
        "status $setup_status; run 'edgeid setup'"
    echo "Installed edgeid. Run 'edgeid doctor' to check it."
    ;;
esac
