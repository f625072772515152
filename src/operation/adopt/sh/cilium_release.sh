packed=$(kube get secrets -l owner=helm,name=cilium,status=deployed -o jsonpath='{range .items[*]}{.data.release}{"\n"}{end}')
[ -z "$packed" ] || echo "$packed" | tail -n 1 | base64 -d | base64 -d | gzip -d
