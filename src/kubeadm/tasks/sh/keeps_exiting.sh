case $(kube get pods -l "k8s-app=$app" -o jsonpath='{.items[*].status.containerStatuses[*].state}') in
*CrashLoopBackOff*) echo "a pod of $workload keeps exiting"; exit 99 ;;
esac
