# shellcheck shell=sh
# Replacing a file in one step, as the user who controls its place. Each function says why it failed.
# The status 75 means that someone else was quicker, so that a new plan may succeed.

# as_writer PATH SCRIPT ARGUMENT...: root writes only where root alone controls every directory on the way.
as_writer() {
    writer=''
    [ "$my_uid" != 0 ] || writer=$(who_can_replace "$1" directories)
    [ "$writer" != nobody ] || writer=$user_uid
    writer_path=$1 writer_script=$2
    shift 2
    # shellcheck disable=SC2016,SC2046
    $([ -z "$writer" ] || runner_for "$writer") sh -c '
        target=$(readlink -m "$1") && shift && draft=$target.gpufleet-new || exit
        fail() { echo "$target $*"; exit 1; }
        overtaken() { echo "$target has changed since it was read"; exit 75; }
        digest() { if [ -e "$target" ]; then sha256sum <"$target" | cut -c 1-64; else echo absent; fi; }
        '"$writer_script" sh "$writer_path" "$@" 2>&1
}

# draft_file PATH DIGEST MODE STAMP: puts its input, and a copy of the file as it is, beside the file.
# A mode of `keep` refuses a read-only file; any other is for a new file.
draft_file() {
    # shellcheck disable=SC2016
    as_writer "$1" '
        [ "$1" = any ] || [ "$(digest)" = "$1" ] || overtaken
        umask 022
        mkdir -p "${target%/*}" && rm -f "$draft" || exit
        if [ -e "$target" ]; then
            case $2$(stat -c %A "$target") in keep??-*) fail "is read-only" ;; esac
            [ -w "$target" ] || fail "cannot be written by $(id -nu)"
            cp -a "$target" "$draft" && cp -a "$target" "$target.gpufleet-$3~" || exit
            [ "$(stat -c %u:%g:%a "$draft")" = "$(stat -c %u:%g:%a "$target")" ] ||
                fail "would lose its owner or group if $(id -nu), who controls its directory, replaced it"
        fi
        [ "$2" = keep ] || umask 077
        cat >"$draft" && sync "$draft" || exit
        [ -e "$target" ] || [ "$2" = keep ] || chmod "$2" "$draft"' "$2" "$3" "$4"
}

# commit_file PATH DIGEST put|remove
commit_file() {
    # shellcheck disable=SC2016
    as_writer "$1" '
        [ "$1" = any ] || [ "$(digest)" = "$1" ] || overtaken
        if [ "$2" = put ]; then mv -f "$draft" "$target"; else rm -f "$target" "$draft"; fi' "$2" "$3"
}

# restore_file PATH STAMP: needs no free space.
restore_file() {
    # shellcheck disable=SC2016
    as_writer "$1" 'if [ -e "$target.gpufleet-$1~" ]; then mv -f "$target.gpufleet-$1~" "$target"; else rm -f "$target"; fi' "$2"
}

# tidy_file PATH STAMP BACKUPS: with 0 backups, this one's goes and the older ones stay.
tidy_file() {
    # shellcheck disable=SC2016
    as_writer "$1" '
        rm -f "$draft"
        [ "$2" != 0 ] || exec rm -f "$target.gpufleet-$1~"
        keep=$2
        set -- "$target".gpufleet-[0-9]*~
        while [ $# -gt "$keep" ]; do rm -f "$1"; shift; done' "$2" "$3"
}
