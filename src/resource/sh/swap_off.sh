[ ! -e /etc/fstab ] || { remember /etc/fstab; sed -i -E "s/^[^#]\\S*\\s+\\S+\\s+swap\\s/$mark&/" /etc/fstab; }
while read -r name; do systemctl -q disable "$name"; done <"$record"
systemctl -q mask swap.target; swapoff -a
