# shellcheck shell=sh
# A NodeManager's part in a transaction.

nm_get() {
    if [ "$generation" = new ] && [ -n "$started" ]; then url=$new_url; else url=$old_url; fi
    get "$url/ws/v1/node/$1$rm_query"
}

rm_record() {
    info=$(nm_get info)
    node_id=$(printf %s "$info" | json_value id) && [ -n "$node_id" ] && read_node "$node_id"
}

registered() { node_amount totalResource "$1"; }

resize() { resize_node "$node_id" "$resource_names" "$overrides" "${1:-false}"; }

may_stop() {
    [ -n "$old_pid" ] || return 0
    rm_record || { echo "the ResourceManager does not answer for this node"; return 1; }
    # Setting what is set already proves that the override can be put back.
    ! "$has_override" || resize true || return
    if [ -n "$unit" ] && "$keeps_containers"; then
        systemctl show -p KillMode "$unit" | grep -qE '=(process|none)$' ||
            { echo "another drop-in overrides KillMode=process for $unit"; return 1; }
    fi
    ! "$needs_idle" || is_idle
}

is_idle() {
    rm_record && [ "$(node_value numContainers)" = 0 ] && containers=$(nm_get containers) &&
        ! printf %s "$containers" | grep -qE '"state":"(NEW|LOCALIZING|SCHEDULED|RUNNING|PAUSED)"' && return
    echo "a container arrived at the last moment"
    return 1
}

# The ResourceManager shows a supervised node as RUNNING while it is down, so wait until it has the new
# daemon's health report. That is known by its time, which is only held against itself, since a clock can step.
is_up() {
    rm_record || return
    case $(node_value state) in RUNNING | UNHEALTHY | DECOMMISSIONING) ;; *) return 1 ;; esac
    [ "$(node_value lastHealthUpdate)" = "$(printf %s "$info" | json_value lastNodeUpdateTime)" ]
}

# An unhealthy node loses its containers, so files that make it so must not reach the next one.
stays_well() {
    "$was_healthy" || return 0
    sleep 2
    until_true rm_record >/dev/null || { echo "the daemon stopped answering"; return 1; }
    [ "$(node_value state)" = UNHEALTHY ] || return 0
    echo "the node became UNHEALTHY: $(node_value healthReport)"
    return 1
}

has_its_gpus() { rm_record && [ "$(registered yarn.io/gpu)" = "$expected_gpus" ]; }

finish_start() { restore_overrides; }

restore_overrides() {
    started=yes
    [ "$generation" = new ] || overrides=$old_overrides
    until_true rm_record >/dev/null || { echo "the ResourceManager does not answer for this node"; return 1; }
    resize || return
    [ "$generation" = old ] || until_true has_its_gpus >/dev/null ||
        { rm_record; echo "the ResourceManager shows $(registered yarn.io/gpu) GPUs, not $expected_gpus"; return 1; }
}

shows_our_mark() { rm_record && case $record in *'"healthReport":"'*'ERROR gpufleet: '*) ;; *) false ;; esac }
lacks_our_mark() { ! shows_our_mark && [ -n "$record" ]; }

# The health script runs every few seconds. Until then, a container that arrives takes the mark away again.
is_marked_or_busy() { shows_our_mark || { "$needs_idle" && [ "$(node_value numContainers)" -gt 0 ]; }; }

await_our_mark() {
    until_true is_marked_or_busy >/dev/null || { echo "the ResourceManager does not show the mark"; return 1; }
    shows_our_mark || { echo "a container arrived at the last moment"; return 1; }
}

await_no_mark() { until_true lacks_our_mark >/dev/null || { echo "the ResourceManager still shows the mark"; return 1; }; }

has_left() { read_node "$node_id" && [ "$(node_value state)" != DECOMMISSIONING ]; }

# A drain that is not stuck ends within a few heartbeats.
drains_for_nothing() {
    for _ in 1 2 3 4 5; do
        sleep 1
        ! has_left && [ -n "$record" ] || return
    done
    applications=$(nm_get apps) && ! printf %s "$applications" | grep -qE '"state":"(NEW|INITING|RUNNING)"'
}

register_again() {
    stop_daemon || { echo "the NodeManager does not stop"; return 1; }
    has_left || { run_command "$start_command"; until_true has_left; }
}

# can_use RIGHT PATH
can_use() { as_user test "-$1" "$2" || { echo "the daemon's user fails 'test -$1 $2'"; return 1; }; }

# make_directory PATH: for the daemon's user, where root alone controls the way to it.
make_directory() {
    [ -d "$1" ] || [ "$my_uid" != 0 ] || [ -n "$(who_can_replace "$1")" ] ||
        (umask 022 && mkdir -p "$1" && chown "$user_uid" "$1") 2>&1
    as_user mkdir -p "$1" 2>&1 && can_use w "$1"
}

# A NodeManager clears its caches only when its recovery state is new, and the old executor's files in them
# have the wrong owner. The node is empty at this point.
set_state_aside() { as_user rm -rf "$1.old" && { ! as_user test -e "$1" || as_user mv "$1" "$1.old"; }; }
bring_state_back() { ! as_user test -e "$1.old" || { as_user rm -rf "$1" && as_user mv "$1.old" "$1"; }; }

cgroup_is_ready() { case $1 in /sys/*) can_use w "$root$1" ;; *) can_use w "$1" ;; esac; }

# executor_works PROGRAM USES-GPUS JOB-USER DIRECTORY...: with no JOB-USER, jobs run as their submitters.
# A recovered container is watched through the executor. If that refuses, YARN loses the container but not its process.
executor_works() {
    program=$1 uses_gpus=$2 users=$3
    shift 3
    as_user "$program" --checksetup 2>&1 || { echo "$program --checksetup exits with $?"; return 1; }
    ! "$uses_gpus" || has_gpu_module "$program" || { echo "(so $program refuses its GPU module)"; return 1; }
    [ -n "$users" ] || [ -z "$old_pid" ] || users=$(running_users)
    echo "$users" | while read -r user; do
        [ -z "$user" ] || acts_as "$program" "$user" "$@" || { echo "(so $program cannot act as $user)"; exit 1; }
    done
}

running_users() { nm_get containers | tr '{' '\n' | grep '"state":"RUNNING"' | sed -n 's/.*"user":"\([^"]*\)".*/\1/p' | sort -u; }

why_not_up() { rm_get metrics >/dev/null || echo ", and no ResourceManager answers"; }
