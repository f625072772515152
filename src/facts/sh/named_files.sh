
# Prints what the control plane's manifests name, with its path on the host:
#   COMPONENT mount READ_ONLY PATH
#   COMPONENT argument FLAG PATH     for a path that a mount provides
#   COMPONENT unmounted FLAG PATH    for any other
named_files() (
    set -f
    for component in kube-apiserver kube-controller-manager kube-scheduler; do
        [ -f /etc/kubernetes/manifests/$component.yaml ] || continue
        arguments='' mounts='' volumes='' name='' target='' source='' is_volume='' read_only=false
        end_item() {
            [ -z "$target" ] || mounts="$mounts $name:$read_only:${target%/}"
            [ -z "$is_volume" ] || volumes="$volumes $name:${source%/}"
            name='' target='' source='' is_volume='' read_only=false
        }
        while read -r key value rest; do
            [ "$key" != - ] || { end_item && key=$value value=$rest; }
            case $key in
            --*=/*) arguments="$arguments ${key#--}" ;;
            name:) name=${name:-$value} ;;
            mountPath:) target=$value ;;
            readOnly:) read_only=$value ;;
            hostPath:) is_volume=true ;;
            path:) source=$value ;;
            esac
        done </etc/kubernetes/manifests/$component.yaml
        end_item

        places=''
        for mount in $mounts; do
            for volume in $volumes; do
                [ "${volume%%:*}" = "${mount%%:*}" ] || continue
                mount=${mount#*:}
                echo "$component mount ${mount%%:*} ${volume#*:}"
                places="$places ${mount#*:}:${volume#*:}"
                break
            done
        done
        for argument in $arguments; do
            file=${argument#*=} kind=unmounted on_host=${argument#*=} deepest=''
            for place in $places; do
                target=${place%%:*}
                case $file/ in "$target"/*) ;; *) continue ;; esac
                [ ${#target} -le ${#deepest} ] || kind=argument deepest=$target on_host=${place#*:}${file#"$target"}
            done
            echo "$component $kind ${argument%%=*} $on_host"
        done
    done
)
