# shellcheck shell=sh disable=SC2154
# Sets a trap on a test host. It counts kprov's remote steps: each channel, batch of scripts and upload.
# The step whose number is in `at` makes the file `reached`, and goes on once there is a file `struck`.

trap=/var/lib/trap
mkdir -m 777 $trap
install -m 666 /dev/null $trap/steps

cat >$trap/step <<'END'
#!/bin/sh
cd /var/lib/trap
number=$(flock steps sh -c 'echo "$0" >>steps; wc -l <steps' "$1")
[ "$number" = "$(cat at 2>/dev/null)" ] || exit 0
touch reached
until [ -e struck ]; do sleep 0.02; done
END

# before PATH REAL_PROGRAM PATTERN_OF_ARGUMENTS
before() {
    printf '#!/bin/sh\ncase $* in %s) sh %s %s ;; esac </dev/null\nexec %s "$@"\n' "$3" $trap/step "${1##*/}" "$2" >"$1"
    chmod 755 "$1"
}
before /usr/local/bin/sudo /usr/bin/sudo '*'
before /usr/local/sbin/timeout /usr/bin/timeout '-k*'
before /usr/local/sbin/cat /usr/bin/cat '""'
before /usr/local/sbin/ctr /usr/local/bin/ctr '*import*'
