for file in /etc/hosts $(grep -om 1 '/etc/cloud/templates/hosts\.[a-z]*\.tmpl' /etc/hosts); do
    [ ! -e "$file" ] || { remember "$file"; printf '\n%s' "$block" >>"$file"; }
done
