# shellcheck shell=sh
# Finds the daemon's log, and the first error of its latest start, for the message of a transaction that fails.

# note_log PID: the places where that process may log, which nothing tells once it has exited.
note_log() {
    {
        tr '\0' '\n' <"$root/proc/$1/cmdline" | awk '
            sub(/^-D(yarn|hadoop)[.]log[.]dir=/, "") { directory = $0 }
            sub(/^-D(yarn|hadoop)[.]log[.]file=/, "") { file = $0 }
            END { if (file != "") print directory "/" file }'
        readlink "$root/proc/$1/fd/2"
    } >>"$work/log-places"
}

# first_error: reads a log. A healthy daemon logs some errors too, and a lost election is only a warning.
first_error() {
    awk '
        /STARTUP_MSG: Starting/ { first = cause = ""; has_ended = 0 }
        /(^| )(TRACE|DEBUG|INFO|WARN|ERROR|FATAL) / {
            if (first != "") has_ended = 1
            else if (/GPU Utilization error|script [(]null[)]|ExpiredTokenRemover|RECEIVED SIGNAL/) next
            else if (match($0, /(ERROR|FATAL) .*|WARN .*winning of election/)) first = substr($0, RSTART, 200)
            next
        }
        first != "" && !has_ended && /^(Caused by: )?[A-Za-z0-9_.$]*(Exception|Error)/ { cause = $0 }
        END { sub(/^Caused by: /, "", cause); print first (cause == "" ? "" : ": " substr(cause, 1, 400)) }'
}

# save_log_error: the log's place, and its first error. The process chose the place, so its user reads it.
save_log_error() {
    sort -u "$work/log-places" | while read -r place; do
        [ ! -f "$place" ] || [ -z "$(find -H "$place" -newer "$work/run")" ] ||
            printf '%s\n%s\n' "$(as_user tail -c 4000000 "$place" | first_error)" "$place"
    done | awk 'NR % 2 { error = $0; next } !found { found = error != ""; text = $0 "\n" error } END { if (NR) print text }' \
        >"$work/log-error"
    [ -s "$work/log-error" ] || [ -z "$journal_unit" ] || printf '%s\n%s\n' "journalctl -u $journal_unit" \
        "$(timeout 10 journalctl -q -o cat -n 5000 -u "$journal_unit" | first_error)" >"$work/log-error"
}
