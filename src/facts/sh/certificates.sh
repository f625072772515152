sed -s -n '1F; /BEGIN CERTIFICATE/,/END CERTIFICATE/p; s/^ *client-certificate-data: //p' \
    /etc/kubernetes/pki/*.crt /etc/kubernetes/pki/etcd/*.crt /etc/kubernetes/*.conf
