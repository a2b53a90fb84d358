# shellcheck shell=sh
# What must be known before a reboot, and the order itself.

# other_daemons: those of Hadoop that run on the host. Under jsvc, a DataNode has another class.
other_daemons() {
    grep -lsE '^Name:.(java|jsvc)' "$root"/proc/[0-9]*/status | sed 's/status$/cmdline/' | tr '\n' '\0' |
        xargs -0r grep -hsoxzE 'org[.]apache[.]hadoop[.].*[.](DataNode|SecureDataNodeStarter|NameNode|JournalNode|ResourceManager)' |
        tr '\0' '\n' | sed 's/.*[.]//; s/SecureDataNodeStarter/DataNode/' | sort -u
}

installed_kernels() {
    for image in "$root"/boot/vmlinuz-*; do
        case $image in *rescue*) ;; *) [ ! -e "$image" ] || echo "${image##*/vmlinuz-}" ;; esac
    done | sort -rV
}

# grub_choice: the entry that GRUB will boot, as far as its files name it.
grub_choice() {
    saved=$(cat "$root/boot/grub/grubenv" "$root/boot/grub2/grubenv")
    default=$(cat "$root/etc/default/grub" "$root"/etc/default/grub.d/*.cfg | sed -n 's/^GRUB_DEFAULT=//p' | tail -n 1)
    echo "$saved" | sed -n 's/^next_entry=\(.\)/\1/p' | grep . && return
    case $default in *saved*) echo "$saved" | sed -n 's/^saved_entry=//p' ;; *) echo "$default" ;; esac
}

# next_kernel: the one that GRUB's choice names, or else the newest. With none under /boot, the running one.
next_kernel() {
    choice=$(grub_choice)
    installed_kernels | while read -r release; do
        case $choice in *"$release" | *"$release"[!A-Za-z0-9.+]*) echo "$release" ;; esac
    done | head -n 1 | grep . || installed_kernels | head -n 1 | grep . || cat "$root/proc/sys/kernel/osrelease"
}

# nvidia_module RELEASE: prints the file of that kernel's module. 3 if the kernel has no list of modules.
nvidia_module() {
    modules=$root/lib/modules/$1
    [ -e "$modules/modules.dep" ] || return 3
    sed -nE 's,^([^:]*/nvidia(-current|-tesla(-[0-9]+)?)?(-open)?[.]ko[^:]*):.*,\1,p' "$modules/modules.dep" |
        while read -r file; do [ ! -e "$modules/$file" ] || echo "$file"; done | grep .
}

check_kernel() {
    release=$(next_kernel)
    value kernel "$release"
    section nvidia-module nvidia_module "$release"
    [ -z "$(installed_kernels)" ] || value has-images ''
}

# order_reboot FILE TOKEN COMMAND: the pause lets the run hear that the order stands. A signal is the shutdown's own.
order_reboot() {
    echo "$2" >"$1" && sync "$1" || return
    # shellcheck disable=SC2016
    setsid env -u LC_ALL sh -c 'sleep 3; output=$(sh -c "$2" 2>&1); status=$?
        [ "$status" = 0 ] || [ "$status" -gt 128 ] || echo "exit status $status: $output" >>"$1"' sh "$1" "$3" \
        </dev/null >/dev/null 2>&1 9>&- &
}
