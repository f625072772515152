# From format 1 to 2. The format's number is raised afterwards, so a run that is cut off here does this again.
if [ "$is_restoring" = true ]; then
    mkdir -p unfinished
    touch unfinished/unrecorded-restore
    sync unfinished
fi
rm -rf seed.new
# An upgrade's job lay in the place of the init's or join's, which has succeeded on any host that is upgraded.
if [ -e pending/turn ] && ! systemctl -q is-active kprov-kubeadm; then
    if [ -e building ]; then mkdir -p job && echo 0 >job/status; else rm -rf job; fi
fi
