if findmnt --mountpoint "$path" --source "$source" --types "$type"; then
    mount -o remount --target "$path"
else
    umount "$path"
    mount --target "$path"
fi
