
# disk_of FIELD FOLDER: what df says of the file system that the folder is on, or will be on.
disk_of() {
    nearest=$2
    until [ -d "$nearest/" ]; do nearest=${nearest%/*}; done
    df -k --output="$1" "$nearest/" | tail -n 1
}

size_of() { if [ -e "$1" ]; then du -skD "$1" | cut -f 1; else echo 0; fi; }

needs() { printf '%s\t%s\t%s\t%s\n' "$2" "$(disk_of avail "$1")" "$(disk_of target "$1")" "$1"; }

needs_to_move() { [ "$(disk_of target "$1")" = "$(disk_of target "$2")" ] || needs "$2" "$(size_of "$1")"; }
