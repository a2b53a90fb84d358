# shellcheck shell=sh
# A ResourceManager's part in a transaction.

ha_state() { get "$own_url/ws/v1/cluster/info$rm_query" | json_value haState; }

may_stop() {
    [ -n "$old_pid" ] || return 0
    if ! nodes=$(rm_get nodes); then
        "$mends_cluster" && [ "$(ha_state)" = STANDBY ] && return
        echo "no ResourceManager is active"
        return 1
    fi
    case $nodes in *'"state":"DECOMMISSIONING"'*) echo "a node began to drain just before the stop" && return 1 ;; esac
    "$needs_idle" || return 0
    rm_query="${rm_query:-?}&states=NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING&limit=1"
    applications=$(rm_get apps) && ! printf %s "$applications" | grep -q '"id"' && return
    echo "an application arrived just before the stop"
    return 1
}

is_up() {
    case $(ha_state) in
    ACTIVE) ;;
    # Without automatic failover it comes back on standby, and only then reads its queues.
    STANDBY) [ -z "$activate_as" ] || yarn rmadmin -transitionToActive "$activate_as" >/dev/null ;;
    *) return 1 ;;
    esac
}

why_not_up() { [ "$(ha_state)" != STANDBY ] || echo ", and stays on standby"; }

has_active() { rm_get metrics >/dev/null; }

# A daemon on standby has not started its services, so only an active one proves the files.
stays_well() {
    ! "$needs_active" || until_true has_active >/dev/null || { echo "no ResourceManager became active"; return 1; }
}

has_its_nodes() { [ "$(rm_get metrics | json_value activeNodes)" -ge "$expected_nodes" ]; }

finish_start() {
    if [ "$generation" = old ]; then
        "$awaits_rollback" || return 0
        stays_well || return
    fi
    [ -z "$old_pid" ] || [ "$expected_nodes" = 0 ] || until_true has_its_nodes >/dev/null ||
        { echo "fewer than the $expected_nodes nodes that were running have registered again"; return 1; }
}
