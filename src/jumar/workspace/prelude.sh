# Read by bash (as BASH_ENV) before each script, so that the script itself runs exactly as written.
# On exit it reports the last pipeline's statuses and the working directory.
unset BASH_ENV
trap '{ builtin printf "\0%s\0%s" "${PIPESTATUS[*]}" "${PWD-}" >&19; } 2>/dev/null || :' EXIT
