#!/bin/sh
# Usage: guest_disk.sh FOLDER furnish IMAGE | FOLDER install | FOLDER for_selinux | FOLDER for_apparmor
# Changes FOLDER/disk with the guest's own programs, in new namespaces. Emulated, that takes fifty times as long.
# The guest sees this clone at /mnt, and FOLDER at /media.
set -eu

if [ "$1" != --inside ]; then
    folder=$1 clone=$(cd "$(dirname "$0")/../.." && pwd)
    shift
    mount -o loop "$folder/disk" "$folder/root"
    cd "$folder/root"
    mount --bind -o ro "$clone" mnt
    mount --bind "$folder" media
    mount --rbind /dev dev
    mount -t proc none proc
    # An engine would change the kernel's settings.
    mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro none sys
    mount --rbind /sys/fs/cgroup sys/fs/cgroup
    mount -t tmpfs -o mode=755 none run
    # In a mere chroot, no user namespace can be made.
    pivot_root . srv
    umount --lazy /srv
    exec env -i PATH=/usr/bin:/usr/sbin HOME=/root sh /mnt/tests/hosts/guest_disk.sh --inside "$@"
fi

as() {
    name=$1
    shift
    command install -d -m 700 -o "$name" "/run/$name"
    setpriv --reuid="$name" --regid="$name" --init-groups --reset-env env XDG_RUNTIME_DIR="/run/$name" "$@"
}

load_docker() {
    user=$1
    shift
    socket=/run/$user/docker.sock
    as "$user" PATH="$PATH" "$@" --host="unix://$socket" --pidfile="$socket.pid" \
        --bridge=none --iptables=false --ip6tables=false --ip-forward=false &
    until docker --host="unix://$socket" ps >/dev/null 2>&1; do
        kill -0 $!
        sleep 0.5
    done
    docker --host="unix://$socket" load --input /media/images.tar
    kill "$(cat "$socket.pid")"
    wait $!
}

load_podman() {
    podman="podman --cgroup-manager=cgroupfs --events-backend=none"
    as "$1" $podman load --input /media/images.tar
    # For such a container, Podman copies the whole image once.
    [ "$1" = root ] || as "$1" $podman create --userns=keep-id --network=none "$image" true
    as "$1" $podman rm --all
    # It holds the paths of this run.
    rm "$(as "$1" $podman info --format '{{.Store.GraphRoot}}')/db.sql"
}

account() {
    useradd --create-home --shell /bin/bash "$@"
}

furnish() {
    image=$1
    echo guest >/etc/hostname
    echo '127.0.0.1 localhost guest' >/etc/hosts
    for manager in system user; do
        printf '[Manager]\nDefaultTimeoutStartSec=20min\nDefaultDeviceTimeoutSec=20min\n' >"/etc/systemd/$manager.conf"
    done
    # Its own unit runs confined, and what it starts should run as a person's login does.
    cat >/etc/systemd/system/qemu-guest-agent.service <<END
[Service]
ExecStart=/usr/sbin/qemu-ga
SELinuxContext=-unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023
END
    # Once it is enforced, Debian's SELinux policy keeps logind from opening sessions.
    sed -i /pam_systemd/d /etc/pam.d/runuser-l
    echo 'export XDG_RUNTIME_DIR=/run/user/$UID' >/etc/profile.d/runtime.sh
    # Each engine starts when its socket is first used.
    systemctl disable docker.service containerd.service netavark-dhcp-proxy.service
    systemctl mask apt-daily.timer apt-daily-upgrade.timer fstrim.timer dpkg-db-backup.timer \
        getty.target podman-restart.service podman-auto-update.service
    rm -f /.autorelabel

    account --groups docker on-docker
    account rootless-docker
    account rootless-podman
    # In this order, because the first needs a /run/docker that is not root's.
    load_docker rootless-docker rootlesskit --copy-up=/run --copy-up=/etc dockerd --rootless
    load_docker root dockerd
    load_podman root
    load_podman rootless-podman
    python3 -m venv /opt/covey
    ln -s /opt/covey/bin/covey /usr/local/bin/
    label /
}

install() {
    /opt/covey/bin/pip install --quiet --no-index --find-links /media/wheels -c /mnt/constraints.txt /mnt
    # The first search for secrets compiles its rules, which takes minutes there.
    for user in root $(ls /home); do
        as "$user" /opt/covey/bin/python -c 'import kingfisher_sdk; kingfisher_sdk.Scanner()'
    done
}

for_selinux() {
    label /opt /root /home
}

# Without SELinux, an overlay that is not root's cannot copy a file that has a label.
for_apparmor() {
    python3 -c '
import os, pathlib
for path in pathlib.Path("/home").rglob("*"):
    if "security.selinux" in os.listxattr(path, follow_symlinks=False):
        os.removexattr(path, "security.selinux", follow_symlinks=False)'
}

label() {
    setfiles -F -m -e /proc -e /sys -e /dev -e /mnt -e /media /etc/selinux/default/contexts/files/file_contexts "$@"
}

shift
"$@"
sync
