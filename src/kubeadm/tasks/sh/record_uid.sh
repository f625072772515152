uid=$(kube get namespace kube-system -o jsonpath='{.metadata.uid}')
put_file "$file" 600 "$(echo "$uid" | base64)"
