# Only the names of phases and pods are read, since the rest of kubeadm's log may hold a secret.
grep -soE '^\[[a-z/-]+\]( Preparing for "[a-z-]+")?' "$job/log" | uniq
