for folder; do
    [ ! -d "$folder" ] || [ -w "$folder" ] || echo "read-only $folder"
done
timeout 20 df -B1 --output=size,avail,itotal,iavail,file,target "$@" 2>/dev/null || true
