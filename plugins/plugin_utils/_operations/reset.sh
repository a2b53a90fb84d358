# shellcheck shell=sh
# Resets one GPU. Without -i, nvidia-smi would reset every GPU of the host.

is_in_use() { grep -qi 'in use by another client' "$work/reset.txt"; }

# stop_monitors UNIT...: sets `stopped` to those that ran.
stop_monitors() {
    for unit; do
        systemctl -q is-active "$unit" || continue
        stopped="$stopped $unit"
        within "stop-$unit" 60 systemctl stop "$unit"
    done
}

# reset_gpu STATE-DIRECTORY NVIDIA-SMI UUID NOTE HAS-PERSISTENCE UNIT...: under the host's lock, so that no run can
# return the GPU meanwhile. NOTE goes to the kernel log.
reset_gpu() {
    state_dir=$1 uuid=$3 kernel_note=$4 has_persistence=$5 stopped=''
    smi=$(roots_program "$2") || { note "refused others than root control nvidia-smi"; return; }
    shift 5
    exec 9>>"$state_dir/lock"
    flock -w 900 9 || { note "refused another change has the host's lock"; return; }
    if [ ! -e "$state_dir/offered-gpus" ] || grep -qxF "$uuid" "$state_dir/offered-gpus"; then
        note "refused it is no longer fenced"
        return
    fi
    note "resetting yes"
    ! "$has_persistence" || within persistence-off 60 "$smi" -pm 0 -i "$uuid"
    # Any other nvidia-smi is a client too, and soon gone.
    for pause in 1 2 4 0; do
        within reset 300 "$smi" -r -i "$uuid" && break
        is_in_use || break
        [ "$pause" != 2 ] || stop_monitors "$@"
        sleep "$pause"
    done
    ! grep -q 'successfully reset' "$work/reset.txt" || [ "$status" != 0 ] || echo "$kernel_note" >>"$root/dev/kmsg"
    ! "$has_persistence" || within persistence-on 60 "$smi" -pm 1 -i "$uuid"
    for unit in $stopped; do within "start-$unit" 60 systemctl start "$unit"; done
    exec 9>&-
}
