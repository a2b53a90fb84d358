"""Shell that reads a ResourceManager's JSON and resizes a node, for hosts without Python and for safe mode's guard.

It needs the functions `get` and `yarn`, and the variables `rm_urls` and `rm_query`.
"""

FUNCTIONS = r"""
# json_value NAME: the first such field in its input.
json_value() { grep -oE "\"$1\":\"?[^\",}]*" | head -n 1 | sed 's/^[^:]*:"\{0,1\}//'; }

# rm_get PATH: from whichever ResourceManager is active. A standby's redirect gives no JSON.
rm_get() {
    for url in $rm_urls; do
        get "$url/ws/v1/cluster/$1${rm_query}" | grep '^{' && return
    done
}

# read_node ID: the functions below go by the record that this has read.
read_node() { record=$(rm_get "nodes/$1"); }

node_value() { printf %s "$record" | json_value "$1"; }

# node_resource FIELD NAME: that resource's part of usedResource or totalResource.
node_resource() {
    printf %s "$record" | sed -n "s/.*\"$1\"//p" | sed 's/"[a-z]*Resource":.*//' |
        tr '{' '\n' | grep -F "\"name\":\"$2\""
}

node_amount() { node_resource "$@" | json_value value | grep . || echo 0; }

# A node that has less than it uses loses containers once its overcommit timeout has passed. A resize without a timeout
# leaves the node's last one in force, and a drain that was undone has set that to 0. So where `has_timeout` says that
# the node may have one, a resize that could overcommit it gives Hadoop's longest.
longest_timeout=2147483647

# resize_node ID NAMES OVERRIDES [true] [TIMEOUT]: sets each NAME=AMOUNT of OVERRIDES, and keeps the present amount of
# the other NAMES, since Hadoop wants every resource each time. With `true` it also sets what is set already.
resize_node() {
    wanted='' differs=${4:-false} overcommit_timeout=${5:-}
    for name in $2; do
        amount=$(node_amount totalResource "$name")
        for override in $3; do
            { [ "${override%=*}" = "$name" ] && [ "${override#*=}" != "$amount" ]; } || continue
            amount=${override#*=} differs=true
            "${has_timeout:-false}" || continue
            { [ "$amount" -gt 0 ] && [ "$amount" -ge "$(node_amount usedResource "$name")" ]; } ||
                overcommit_timeout=${overcommit_timeout:-$longest_timeout}
        done
        # Without its unit, rmadmin would round 500 of a type in G down to 0.
        wanted=$wanted,$name=$amount$(node_resource totalResource "$name" | json_value units)
    done
    ! "$differs" || yarn rmadmin -updateNodeResource "$1" "${wanted#,}" ${overcommit_timeout:+"$overcommit_timeout"}
}
"""
