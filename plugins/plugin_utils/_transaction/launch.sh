# shellcheck shell=sh
# Starts a transaction that outlives this connection, and waits for it.

is_roots() {
    [ "$my_uid" != 0 ] || [ -z "$(who_can_replace "$1/lock")$(who_can_replace "$1/any-new-file")$(who_can_replace "$1/bin/boot")" ] ||
        { echo "others than root control $1, or a directory above it; give it to root, or set gpufleet_state_dir"; return 1; }
}

# has_tools: BusyBox's programs of these names lack options that a change relies on.
has_tools() {
    for tool in base64 cp curl date find flock grep readlink setsid sha256sum stat sync timeout xargs; do
        command -v "$tool" >/dev/null || { echo "the host lacks the program $tool; install it"; return 1; }
        case $("$tool" --help 2>&1) in *BusyBox*)
            echo "the host's $tool is BusyBox's; install GNU coreutils, findutils and grep, and util-linux"
            return 1
            ;;
        esac
    done
}

# open_transaction STATE-DIRECTORY ID: takes the host's lock on descriptor 9. 75 while another has it.
open_transaction() {
    work=$1/transaction-$2
    is_roots "$1" && (umask 022 && mkdir -p "$1") 2>&1 && is_roots "$1" && (umask 077 && : >>"$1/lock") 2>&1 || return
    exec 9>>"$1/lock"
    # A run that only waits for its turn has the lock for a moment.
    flock -w 1 9 || { echo "another change is under way on this host; run again when it has ended"; return 75; }
    # Those that nobody came back for. A recent one may still have its run waiting.
    find "$1" -maxdepth 1 -name 'transaction-*' -mmin +5 -exec rm -rf {} +
    mkdir -m 700 "$work" 2>&1
}

# stage NAME: its input is base64.
stage() { { base64 -d >"$work/$1"; } 2>&1 || { rm -rf "$work"; return 1; }; }

# The transaction inherits the lock.
detach() {
    setsid sh "$work/run" </dev/null >/dev/null 2>&1 &
    exec 9>&-
}

# outlast_transaction STATE-DIRECTORY SECONDS: waits if a transaction has no outcome yet and the lock is held.
# One that has died has no outcome either, so the holder can also be a GPU's reset.
outlast_transaction() {
    for work in "$1"/transaction-*; do
        [ -d "$work" ] && [ ! -e "$work/outcome" ] || continue
        flock -n -E 75 "$1/lock" true
        [ $? != 75 ] || section waited flock -w "$2" "$1/lock" true
        return
    done
}

# await_transaction STATE-DIRECTORY ID SECONDS
await_transaction() {
    [ -s "$1/transaction-$2/outcome" ] || flock -w "$3" "$1/lock" true || [ -s "$1/transaction-$2/outcome" ] || return
    section outcome cat "$1/transaction-$2/outcome"
    rm -rf "$1/transaction-$2"
}
