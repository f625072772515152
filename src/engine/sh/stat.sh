# Starts no program unless one of the paths exists.
for path do
    [ ! -e "$path" ] || exec stat -L --printf '%n\n%a:%U:%u:%G:%g:%F\0' -- "$@" 2>/dev/null
done
