# shellcheck shell=sh
# Collects what a vendor will ask for, before a reset or a reboot destroys it.

# collect_evidence STATE-DIRECTORY NVIDIA-SMI: one at a time on a host. Whatever is missing or hangs is passed over.
collect_evidence() {
    exec 9>>"$1/cards/lock"
    flock -w 900 9
    mv -f "$work/xids" "${work%/*}/xids-$(this_boot).txt"
    # shellcheck disable=SC2016
    within kernel-log 20 sh -c 'if [ -n "$0" ]; then cat "$0/dev/kmsg"; else dmesg --time-format iso; fi' \
        "$([ ! -f "$root/dev/kmsg" ] || echo "$root")"
    if smi=$(roots_program "$2"); then within nvidia-smi 60 "$smi" -q; fi
    for log in fabricmanager.log nv-hostengine.log; do
        [ ! -f "$root/var/log/$log" ] || tail -c 2000000 "$root/var/log/$log" >"$work/$log"
    done
    # It writes nvidia-bug-report.log.gz where it runs.
    if reporter=$(roots_program nvidia-bug-report.sh); then
        # shellcheck disable=SC2016
        within bug-report 600 sh -c 'cd "$1" && exec "$0" --safe-mode' "$reporter" "$work"
    fi
    exec 9>&-
}

write_ticket() (
    cd "${work%/*}" || exit
    {
        cat "$work/summary.txt" "$work/tried"
        printf '\nXids, from each boot in which evidence was collected:\n'
        cat xids-*.txt | sort | grep . || echo none
        printf '\nFiles in this folder:\n'
        find . -mindepth 2 -type f \( -name '*.txt' -o -name '*.log' -o -name '*.gz' \) | sort | cut -c 3-
        [ -n "$(find . -name 'nvidia-bug-report*')" ] || echo "nvidia-bug-report.sh is missing, or gave no report."
    } >ticket.new && mv -f ticket.new ticket.txt
    note "ticket $?"
    rm -f "$work/tried"
)
