# shellcheck shell=sh
# What applications keep on a node beside their containers, which its shuffle service hands out.

# kept_data LOCAL-DIRECTORY...: prints each application, and how many bytes it keeps there.
kept_data() {
    for directory; do
        for application in "$directory"/usercache/*/appcache/application_*; do
            case ${application##*/} in *[!a-z0-9_]*) continue ;; esac
            (
                cd "$application" || exit 0
                find . '(' -path ./filecache -o -path './container_*' ')' -prune -o -type f -printf '%s\n' |
                    awk -v name="${application##*/}" '{ bytes += $1 } END { printf "%s %.0f\n", name, bytes }'
            )
        done
    done
}
