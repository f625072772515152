[ -z "$sandbox" ] || echo "$sandbox"
sed -n "s/^ *\(sandbox\|sandbox_image\|pause_image\) *= *[\"']\([^\"']*\).*/\2/p" "$file"
