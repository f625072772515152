# Prints the policies, unless a DaemonSet has the image of a known enforcer.
policies=$(kube get networkpolicies -A -o jsonpath='{range .items[*]}{.metadata.namespace}/{.metadata.name} {end}')
[ -n "$policies" ] || exit 0
images=$(kube get daemonsets -A -o jsonpath='{.items[*].spec.template.spec.containers[*].image}')
echo "$images" | grep -qE 'kube-network-policies|kube-router|calico|cilium|antrea|weave-npc' || echo "$policies"
