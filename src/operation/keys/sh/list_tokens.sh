# Only the start of each token leaves the host: its header, which names the key.
kube get secrets --all-namespaces --field-selector type=kubernetes.io/service-account-token -o go-template='
{{- range .items}}{{if .data}}{{if .data.token}}{{.metadata.namespace}}/{{.metadata.name}} {{printf "%.160s" .data.token}}
{{end}}{{end}}{{end}}'
