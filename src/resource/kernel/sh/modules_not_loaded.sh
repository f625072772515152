for module do
    [ -d "/sys/module/$module" ] || { todo=$(modprobe -nv "$module") && [ -z "$todo" ]; } || echo "$module"
done
