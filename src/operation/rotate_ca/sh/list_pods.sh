kube get pods -A --field-selector status.phase!=Succeeded,status.phase!=Failed -o \
'jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name} {.status.startTime} {.spec.volumes[*].projected.sources[*].configMap.name}{"\n"}{end}'
